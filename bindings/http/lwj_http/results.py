"""`/v1/results`: the parameters of jobs and the values that they reported, as `lwj results` shows them."""

from typing import Any

from starlette.responses import Response

from lwj.client import Body
from lwj.kinds import Text
from lwj.options import Option
from lwj.sweeps import results
from lwj_http.calls import Call
from lwj_http.jobs import selection

MOST_ROWS = 10_000
SORT = Option("sort", "order by a value, a parameter or time; a leading - reverses it", Text("KEY"))


def results_table(call: Call) -> dict[str, Any]:
    """Read the results of the first 10,000 selected jobs. `more` says whether any are left out."""
    rows, has_more = results.fetch_some(call.client, selection(call), MOST_ROWS)
    columns = [
        {"title": title, "group": group, "name": name}
        for title, (group, name) in results.columns(rows).items()
    ]
    return {"columns": columns, "rows": _sorted(call, rows), "more": has_more}


def results_csv(call: Call) -> Response:
    """Read the results of all the selected jobs, for a spreadsheet."""
    text = results.to_csv(_sorted(call, results.fetch(call.client, selection(call))))
    return Response(text.encode(errors="surrogateescape"), media_type="text/csv")


def _sorted(call: Call, rows: list[Body]) -> list[Body]:
    key = call.query(SORT)
    return results.sort(rows, key) if key else rows
