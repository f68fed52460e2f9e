"""Acts at random until it is killed: killed_run.py FOLDER WEIGHTS SEED.

After each action it prints the objects, and before them whether the window has saved just those.
"""

import sys
from contextlib import closing
from pathlib import Path

from maskscope.app.options.common import Options
from maskscope.interop.gl.egl import EglContext
from support.sessions import running
from support.soak import Files, User, summary

if __name__ == "__main__":
    folder, weights, seed = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    files = Files([str(folder / "p.maskscope")], [weights], *Files.extras(folder))
    settings = Options(files.sources[0], backend="cpu").settings()
    with (
        closing(EglContext()) as context,
        running(context, paced=True, home=folder / "home", settings=settings) as session,
        closing(User(session, seed, files, ["cpu"], 0)) as user,
    ):
        document = session.documents.current
        while not user.errors:
            user.act(1)
            scene = document.editor.annotations.scene
            is_saved = bool(document._saved) and document._saved[0] is scene
            print(int(is_saved), scene.serial, summary(scene), flush=True)
        sys.exit(str(user.errors))
