"""Text for people, which a notebook shows as a page."""

from collections.abc import Mapping


def in_notebook(fragment: str) -> str:
    # Without these classes, a notebook sets the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{fragment}</div>'


class Report(str):
    """The text of a report. `markdown` and `html` hold it in those formats, the latter as a whole page."""

    markdown: str
    html: str
    _fragment: str

    @classmethod
    def _of(cls, forms: Mapping[str, str]) -> "Report":
        report = cls(forms["text"].rstrip("\n"))
        report.markdown, report.html, report._fragment = forms["markdown"], forms["html"], forms["fragment"]
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return in_notebook(self._fragment)
