"""Train with no basis given: fit a plant, rehearse candidates in it, and forecast the best."""
