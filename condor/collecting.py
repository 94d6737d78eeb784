"""The shell script that moves a finished batch's files into its output folder, on the schedd."""

import shlex
from collections.abc import Sequence

from jetsieve.condor.proxy import PROXY
from jetsieve.execution.published import TEXTS
from jetsieve.execution.store import RESULT

COLLECT, FINISHED = "collect.sh", "finished"
_SCRIPT = """\
# DAGMan runs this in the batch's folder, with the last job's exit code. It can be run again.
[ "$1" = 0 ] || exit 1
[ ! -e {finished} ] || exit 0
set -e
exec 2>>logs/final.err
if [ ! -e {finished}.begun ]; then
  if {is_taken}; then
    echo "The output folder has got another result meanwhile. Move that away." >&2
    exit 1
  fi
  (cd .. && rm -f -- {old_files})
  touch {finished}.begun
fi
for folder in {folders}; do
  [ -d "$folder" ] || continue
  # The summary comes last, as it marks a result as whole.
  (cd "$folder" && find . -type f ! -name done ! -name .lock ! -name {summary} &&
    find . -name {summary}) | while IFS= read -r file; do
    mkdir -p "../$(dirname "$file")"
    mv "$folder/$file" "../$file"
  done
done
rm -f {proxy}
mv {finished}.begun {finished}
"""


def collecting_script(folders: str, replaced: Sequence[str]) -> str:
    """Return the script.

    Args:
        folders: A pattern for those whose files are moved.
        replaced: Files of the output folder that are removed first.
    """
    return _SCRIPT.format(
        folders=folders,
        old_files=shlex.join(replaced),
        is_taken="false" if RESULT in replaced else f"[ -e ../{RESULT} ]",
        summary=TEXTS[0],
        finished=FINISHED,
        proxy=PROXY,
    )
