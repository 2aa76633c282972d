"""Two admins press their buttons at once, on PostgreSQL and a server with several workers."""

import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from tests.support.visitor import Visitor

SAVE, FIELDS = "Save and see the effect", "Save the fields"
REPEATS = 3


def race(*presses):
    """A press is a page, a button and values. Returns the winner, the loser and their page."""
    start = Barrier(len(presses))

    def press(page, *what):
        start.wait()
        return page.press(*what)

    with ThreadPoolExecutor() as pool:
        pages = list(pool.map(lambda x: press(*x), presses))
    assert sorted(x.status for x in pages) == [200, 409], [x.text for x in pages]
    winner = [x.status for x in pages].index(200)
    assert f"UTC, {('Ana', 'Ben')[winner]} " in pages[1 - winner].text
    return winner, 1 - winner, pages[1 - winner]


def promotion(page):
    return page, re.search(r"Promote version \d+", page.text)[0]


def test_one_wins_and_the_other_is_refused_and_loses_no_edit(serve, new_database):
    server = serve(new_database("postgresql"), workers=3).with_small_book()
    ana, ben = admins = [Visitor(server, server.key("admin", name)) for name in ("Ana", "Ben")]
    server.set_policy({"refer_between": [0.4, 0.6]})
    for repeat in range(REPEATS):
        band = [(30 - repeat) / 100, (70 + repeat) / 100]
        drafts = [
            admin.open("/policy").press(SAVE, {f"refer_between.{end}": band[end]})
            for end, admin in enumerate(admins)
        ]
        _, loser, _ = race(*map(promotion, drafts))
        page, button = promotion(drafts[loser].follow("Edit this policy").press(SAVE))
        page.press(button)
        assert server.get("/v1/policy") == {"refer_between": band}

        live, before = server.get("/v1/models/live"), len(server.everything("/v1/promotions"))
        back = f"Roll back to version {live['based_on']}"
        asked = ben.open("/versions").press(back)
        draft = ana.open("/policy").press(SAVE, {"line.max": 9000})
        winner, _, _ = race(promotion(draft), (asked, "Roll back anyway"))
        last, *earlier = server.everything("/v1/promotions")
        assert (last["action"], len(earlier)) == (("promote", "rollback")[winner], before)
        assert server.predict()["model_version"] == last["version"]
        server.set_policy({"refer_between": [0.4, 0.6]})

        labels = [f"Ana's {repeat}", f"Ben's {repeat}"]
        edits = [
            (admin.open("/data/fields"), FIELDS, {f"row.{row}.label": labels[row]})
            for row, admin in enumerate(admins)
        ]
        race(*edits)[2].press(FIELDS)
        assert [x.get("label") for x in server.get("/v1/schema")["fields"].values()][:2] == labels
