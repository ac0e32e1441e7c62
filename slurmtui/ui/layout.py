"""Where the panes go on a screen of a given size."""

from textual.geometry import Region

PANES = ("jobs", "tasks", "nodes", "log")
_SIDE_BY_SIDE = 116
_SMALLEST = (60, 18)


def pane_areas(width: int, height: int, focus: str, zoomed: bool) -> dict[str, Region]:
    """The header and the hints take the first and last rows. A pane that is left out is hidden."""
    room = height - 2
    if zoomed or width < _SMALLEST[0] or height < _SMALLEST[1]:
        return {focus: Region(0, 1, width, max(3, room))}
    if width < _SIDE_BY_SIDE:
        middle, log = max(5, room * 3 // 11), room * 7 // 22
        jobs, tasks = room - middle - log, width * 3 // 5 - 2
        return {
            "jobs": Region(0, 1, width, jobs),
            "tasks": Region(0, 1 + jobs, tasks, middle),
            "nodes": Region(tasks, 1 + jobs, width - tasks, middle),
            "log": Region(0, 1 + jobs + middle, width, log),
        }
    side, top = min(64, width * 9 // 25), room * 3 // 5
    tasks = top * 3 // 5
    return {
        "jobs": Region(0, 1, width - side, top),
        "tasks": Region(width - side, 1, side, tasks),
        "nodes": Region(width - side, 1 + tasks, side, top - tasks),
        "log": Region(0, 1 + top, width, room - top),
    }
