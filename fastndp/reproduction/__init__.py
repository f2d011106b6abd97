"""The experiment of Patrinos and Sarimveis (2005): their Figure 1, Table 2 and three claims."""
