"""The loop of context, action and feedback: open, decide, fail over, verify, rescue, close."""
