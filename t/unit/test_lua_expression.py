import pytest

from lwj.errors import LwjError
from lwj_lua.expression import predicate


@pytest.mark.parametrize(
    ("expression", "kept"), [("id % 2 == 0", [2, 4]), ("id == 3 or nil", [3]), ("0", [1, 2, 3, 4])]
)
def test_lua_decides_what_is_true(expression, kept):
    assert list(filter(predicate(expression), [1, 2, 3, 4])) == kept


@pytest.mark.parametrize("expression", ["id ==", "id.field", "error({})"])
def test_a_bad_expression_is_quoted(expression):
    with pytest.raises(LwjError) as refusal:
        predicate(expression)(1)
    assert f"'{expression}' is not a Lua expression" in str(refusal.value)
