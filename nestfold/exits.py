"""Exit statuses: 0 complete, 1 failed or incomplete, 2 a mistake in the input, 130 interrupted."""

import errno
import signal
import sys
from collections.abc import Callable

from data_prep.errors import InputError
from orchestrator.errors import StudyFailed

BAD_PATH = (errno.EACCES, errno.EROFS, errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG)


def exit_status(command: Callable[[], object], say: Callable[[str], object] | None = None) -> int:
    say = say or (lambda message: print(message, file=sys.stderr))
    # A scheduler's request to stop is cleaned up after as Ctrl-C is.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        command()
    except KeyboardInterrupt:
        return 130
    except StudyFailed as error:
        say(str(error))
        return 1
    except OSError as error:
        mend = " Make room, then run the same command." * (error.errno in (errno.ENOSPC, errno.EDQUOT))
        say(f"{error.filename or 'A file could not be read or written'}: {error.strerror or error}.{mend}")
        return 2 if error.errno in BAD_PATH else 1
    except Exception as error:
        from trainables.contract.request import RecipeError

        if not isinstance(error, InputError | RecipeError):
            raise
        say(str(error))
        return 2
    return 0
