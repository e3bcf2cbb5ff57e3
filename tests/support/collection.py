"""Helpers for the tests of collection."""


def list_actions(log):
    return list(filter(None, log.actions))


def interrupt_at(interaction_count):
    """Return a progress callback that simulates Ctrl-C after `interaction_count` interactions."""

    def on_progress(completed_count, total_count):
        if completed_count >= interaction_count:
            raise KeyboardInterrupt

    return on_progress
