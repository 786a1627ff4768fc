import re
from pathlib import Path

import pytest

from docs import generate
from storage.database import Database
from storage.migrate import migrate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_pages_are_current():
    assert [path.name for path, text in generate.pages().items() if path.read_text() != text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_documented_query_runs(database_url):
    migrate(database := Database(database_url))
    queries = [query for page in PAGES for query in re.findall(r"```sql\n(.*?)```", page.read_text(), re.DOTALL)]
    assert len(queries) >= 5
    with database.connect() as connection:
        for query in queries:
            assert connection.execute(query).description, query
