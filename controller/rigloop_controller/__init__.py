"""From reading to command: bases, the policy and its file, exploration, the controller node."""
