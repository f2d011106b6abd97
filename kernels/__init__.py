"""Every compiled function of fastndp. Nothing here imports `fastndp`."""
