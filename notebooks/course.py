"""What the lessons share: `check`, which marks an exercise, and a progress bar.

Keep this file, `marking.py` and `answers.py` in the same folder as the notebooks.
"""

import traceback

import ipywidgets
from answers import EXERCISES
from IPython.display import display
from marking import Unanswered, Wrong


def check(exercise, *answers):
    """Say whether `answers` solve `exercise`. Mistakes are explained, so that Run All goes on."""
    if exercise not in EXERCISES:
        raise ValueError(f'There is no exercise {exercise!r}. Name one as a string, like "1.1".')
    try:
        if any(answer is ... for answer in answers):
            raise Unanswered
        remark = EXERCISES[exercise](*answers)
    except (Unanswered, NotImplementedError):
        print(f"○ {exercise} is waiting for your answer.")
    except Wrong as mistake:
        print(f"✗ Not yet. {mistake}")
    except Exception as error:
        print(f"✗ Not yet. Trying your answer raised {type(error).__name__}: {error}")
        frames = traceback.extract_tb(error.__traceback__)
        for frame in [each for each in frames if "ipykernel_" in each.filename][-1:]:
            if frame.line not in str(error):  # Clove's own errors quote the line already
                print(f"  in `{frame.line}`")
    else:
        print(f"✓ Right. {remark}")


class _Bar(ipywidgets.IntProgress):
    def __repr__(self):
        return f"<progress bar: {self.description}>"  # what a notebook shows with no kernel


def progress(items, label):
    """Yield each of `items`, under a bar that fills up."""
    bar = _Bar(max=len(items), description=label)
    display(bar)
    for done, item in enumerate(items, 1):
        yield item
        bar.value = done
    bar.bar_style = "success"
