"""An agent's turns in a real repository, with real snapshots, and the reactions that Shunt finds to them."""

import threading
import time

from shunt.events import Attempt
from shunt.session.prompts import asks_to_undo
from shunt.verify.reactions.detector import Detector, Work, key
from shunt.verify.snapshots.capture import Snapshots
from shunt.verify.snapshots.history import History
from shunt.verify.snapshots.undo import Undo
from shunt.verify.workspace import find_workspace


class Watched:
    def __init__(self, repo, data_dir):
        workspace = find_workspace(repo.root)
        self.repo, self.work = repo, Work()
        self.snapshots = Snapshots(workspace, data_dir)
        self.detector = Detector(workspace.root, workspace.common_dir, data_dir)
        self.commits = {}

    def turn(self, edit, prompt="", *, rescue=False):
        """`edit` is a function, or the files to write. A rescue is another attempt on the same turn."""
        attempts, before = self.work.attempts, self.snapshots.take()
        edit() if callable(edit) else self.repo.write(edit)
        at, after = time.time(), self.snapshots.take()
        attempt = Attempt(
            session_id="session",
            at=at,
            decision_id=f"decision-{len(attempts)}",
            turn=(attempts[-1].turn if attempts else 0) + (not rescue),
            before=before.tree,
            after=after.tree,
            files=tuple(sorted(self.snapshots.changed(before.tree, after.tree))),
            head_before=before.head,
            head_after=after.head,
            undo_asked=asks_to_undo(prompt),
        )
        attempts.append(attempt)
        return attempt

    def look(self):
        """As at a turn's start. Gives the new reactions."""
        found = self._record(self.detector.reverts(self.work, self.work.attempts[-1:]))
        return found + self._record(self.detector.reactions(self.work, threading.Event()))

    def standing(self):
        """After a look, for each attempt."""
        self.look()
        return [self.work.standing.get(key(attempt)) for attempt in self.work.attempts]

    def undo(self):
        Undo(self.snapshots, "session").undo(History(self.snapshots, self.work.attempts, 0).steps)

    def redo(self):
        Undo(self.snapshots, "session").redo()

    def _record(self, found):
        self.work.standing |= {name: fate.reaction for name, fate in found.items()}
        self.commits |= {name: fate.commit for name, fate in found.items()}
        return [(name, fate.reaction) for name, fate in found.items()]
