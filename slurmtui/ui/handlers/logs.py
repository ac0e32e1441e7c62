"""Moving among a job's logs and within one."""

from slurmtui.ui.dashboard import Dashboard


def previous_log(ui: Dashboard) -> None:
    ui.log.step(-1)


def next_log(ui: Dashboard) -> None:
    ui.log.step(1)


def next_match(ui: Dashboard) -> None:
    ui.log.viewer.search_next()


def previous_match(ui: Dashboard) -> None:
    ui.log.viewer.search_next(backwards=True)


def wrap(ui: Dashboard) -> None:
    ui.log.viewer.toggle_wrap()
