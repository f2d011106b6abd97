def check_summaries(model):
    pass
