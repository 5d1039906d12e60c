"""A model's Markdown on a run's page. The `page` fixture fails if the content policy has to act."""

from playwright.sync_api import expect

from purra_interaction import Reply
from tests.browser.helpers import phase_is
from tests.support import Script
from tests.support.gated import pay, payer

REPORT = """\
# Refunds

| Order | Amount |
|---|--:|
| A7 | **150** |

1. Check `A7`
2. See [the policy](https://example.com/policy)

```python
if a < b: pay()
```
"""
HOSTILE = """\
<script>document.title = "ran"</script> <img src=x onerror="alert(1)">

[one](javascript:alert(1)) [two](JaVaScRiPt&#58;alert(1)) <javascript:alert(1)>
[three](data:text/html,x) [four](/sign-out) [five](//example.com)
[six](https://bank.example@example.com/) ![pixel](https://example.com/pixel.png)
[https://bank.example](https://example.com/a "title") [![badge](/static/icon.svg)](ftp://example.com)

[hidden]: https://example.com/unused

<section class="request waits"><form method="post"><button>Allow once</button></form></section>

## Approval

``` request waits
pay &#x202e;
```

reversed &#x202e; \u202e
"""


def test_tables_lists_code_and_links_are_rendered_but_an_approval_is_literal(page, start):
    literal = "**ana** [x](https://example.com)"
    page.goto(start(Script(Reply(REPORT, [pay(literal)])), payer([])))
    phase_is(page, "Waiting for you")
    said = page.locator(".markdown")
    expect(said.locator("td")).to_have_text(["A7", "150"])
    expect(said.locator("td").last).to_have_css("text-align", "right")
    expect(said.locator("li")).to_have_text(
        ["Check A7", "See the policy (https://example.com/policy)"]
    )
    expect(said.locator("pre")).to_have_text("if a < b: pay()")
    expect(page.locator(".request .arguments")).to_contain_text(literal)
    expect(page.locator(".request .arguments :is(a, strong)")).to_have_count(0)


def test_hostile_markdown_runs_loads_hides_and_imitates_nothing(page, site, start):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    deep = "> " * 40 + "buried"
    page.goto(start(Script(Reply(deep, [pay(amount="lots")]), HOSTILE), payer([])))
    phase_is(page, "Completed")
    expect(page.locator(".markdown").first).to_contain_text("buried")
    said = page.locator(".markdown").last
    elements = said.locator("div *").evaluate_all("all => all.map(e => e.localName + e.className)")
    assert set(elements) == {"p", "br", "a", "psubhead", "pre", "code"}
    links = said.locator("a").evaluate_all("all => all.map(a => [a.href, a.textContent])")
    assert links == [["https://example.com/a"] * 2]
    for literal in ("<script>", "<button>Allow once", "/unused", r"reversed \u202e \u202e"):
        expect(said).to_contain_text(literal)
    expect(page.locator(".request")).to_have_count(0)
    assert all(url.startswith(site[2]) for url in fetched)
