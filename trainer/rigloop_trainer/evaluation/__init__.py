"""The closed loop, and what is made of it: evaluation, collection, scores and forecasts."""
