"""The kinds of task: how each is trained and evaluated."""
