"""One essay with all that a word processor adds, and LibreOffice to save it in each format. It is model-written."""

import subprocess

from tests.support.documents import ODF

TITLE = "Why Our School Should Start Later"
OPENING = (
    "Our school rings its first bell at half past seven, and the consequences are uncomfortably visible in every "
    "classroom. Representatives of the student council interviewed approximately two hundred pupils last winter, and "
    "most of them described extraordinary difficulties with concentration during the earliest lessons."
)
INTRODUCTION = "The headteacher of a neighbouring school described the change in a letter to parents:"
QUOTATION = (
    "We expected complaints about transportation and afternoon responsibilities, and we received a few. What we had "
    "not anticipated was the transformation of the corridors, where conversations replaced the customary silence."
)
TABLE = [("Year", "Pupils asked", "Often late"), ("Nine", "64", "21"), ("Ten", "71", "30")]
ITEMS = ["Buses would leave forty minutes later.", "Clubs would meet at lunchtime."]
ARGUMENTS = [
    f"The {subject} raise an understandable objection, because any reorganisation of the timetable has "
    f"disadvantages for {group}. Nevertheless, international comparisons demonstrate that communities accommodate "
    "such arrangements surprisingly quickly. Administrators who experimented with alternative schedules reported "
    f"considerable improvements in attendance, and the {subject} there eventually became enthusiastic supporters. "
    f"A well-known recommendation is to consult {group} beforehand and to publish the measurements afterwards."
    for subject, group in [
        ("teachers", "working families"),
        ("coaches", "competitive athletes"),
        ("drivers", "rural neighbourhoods"),
        ("employers", "weekend apprentices"),
        ("librarians", "evening visitors"),
        ("caretakers", "cleaning contractors"),
        ("governors", "younger siblings"),
    ]
]
REFERENCES = [
    "Alder, B., & Birch, C. (2019). Sleep, attention and the school timetable: A comparison of eleven districts over "
    "four years. Learning Review, 12(4), 201-219.",
    "Hazel, K. (2021). Mornings. Northfield University Press.",
    "Larch, D., & Maple, J. (2017). Understanding the relationship between motivation and academic achievement in "
    "secondary education. Youth Research, 29(3), 77-94.",
]
PARAGRAPHS = [
    TITLE,
    OPENING,
    INTRODUCTION,
    f"\u2003\u2003{QUOTATION}",
    "What the Survey Found",
    "\n".join("\t".join(row) for row in TABLE),
    *ITEMS,
    *ARGUMENTS,
    "References",
    *REFERENCES,
]
STYLES = """
<office:styles>
<style:style style:name="Standard" style:family="paragraph"><style:text-properties fo:font-size="12pt"
 fo:language="en" fo:country="US" fo:hyphenate="true"/></style:style>
<style:style style:name="Essay" style:family="paragraph" style:parent-style-name="Standard">
 <style:paragraph-properties fo:text-indent="1cm" fo:line-height="150%" fo:text-align="justify"/></style:style>
<style:style style:name="Heading" style:family="paragraph" style:parent-style-name="Standard">
 <style:paragraph-properties fo:margin-top="4mm" fo:margin-bottom="2mm" fo:keep-with-next="always"/>
 <style:text-properties fo:font-size="15pt" fo:font-weight="bold"/></style:style>
<style:style style:name="Quotations" style:family="paragraph" style:parent-style-name="Standard">
 <style:paragraph-properties fo:margin-left="1cm" fo:margin-right="1cm" fo:margin-bottom="5mm"/></style:style>
<style:style style:name="Source" style:family="paragraph" style:parent-style-name="Standard">
 <style:paragraph-properties fo:margin-left="1.27cm" fo:text-indent="-1.27cm"/></style:style>
<style:style style:name="Footnote" style:family="paragraph" style:parent-style-name="Standard">
 <style:text-properties fo:font-size="10pt"/></style:style>
<text:list-style style:name="Bullets"><text:list-level-style-bullet text:level="1" text:bullet-char="•">
 <style:list-level-properties text:space-before="6mm" text:min-label-width="6mm"/></text:list-level-style-bullet>
</text:list-style>
</office:styles>
<office:automatic-styles><style:page-layout style:name="A4"><style:page-layout-properties fo:page-width="21cm"
 fo:page-height="29.7cm" fo:margin="2.5cm"/>
 <style:header-style><style:header-footer-properties fo:margin-bottom="5mm"/></style:header-style>
 <style:footer-style><style:header-footer-properties fo:margin-top="5mm"/></style:footer-style>
</style:page-layout></office:automatic-styles>
<office:master-styles><style:master-page style:name="Standard" style:page-layout-name="A4">
 <style:header><text:p>A. Pupil, Year 11</text:p></style:header>
 <style:footer><text:p>Page <text:page-number>1</text:page-number></text:p></style:footer>
</style:master-page></office:master-styles>
"""


def _paragraph(text, style="Essay"):
    return f'<text:p text:style-name="{style}">{text.replace("&", "&amp;")}</text:p>'


def _heading(text):
    return f'<text:h text:style-name="Heading" text:outline-level="1">{text}</text:h>'


def _note(text, kind="footnote"):
    body = f"<text:note-body>{_paragraph(text, 'Footnote')}</text:note-body>"
    return f'<text:note text:note-class="{kind}"><text:note-citation/>{body}</text:note>'


def _body():
    link = '<text:a xlink:type="simple" xlink:href="https://school.example/council">student council</text:a>'
    opening = OPENING.replace("student council", link).replace("seven,", "seven," + _note("See the school's rules."))
    opening = opening.replace("pupils", "pupils" + _note("The survey was anonymous."))
    cells = [[f"<table:table-cell>{_paragraph(cell, 'Standard')}</table:table-cell>" for cell in row] for row in TABLE]
    rows = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in cells)
    items = "".join(f"<text:list-item>{_paragraph(item, 'Standard')}</text:list-item>" for item in ITEMS)
    return [
        _heading(TITLE),
        _paragraph(opening),
        _paragraph(INTRODUCTION),
        _paragraph(QUOTATION + _note("Quoted with permission.", "endnote"), "Quotations"),
        _heading("What the Survey Found"),
        f'<table:table><table:table-column table:number-columns-repeated="3"/>{rows}</table:table>',
        f'<text:list text:style-name="Bullets">{items}</text:list>',
        *map(_paragraph, ARGUMENTS),
        _heading("References"),
        *(_paragraph(reference, "Source") for reference in REFERENCES),
    ]


def save_essay(folder, suffixes):
    """Have LibreOffice save the essay in the folder, as `essay` with each of the suffixes."""
    source = folder / "essay.fodt"
    kind = 'office:version="1.2" office:mimetype="application/vnd.oasis.opendocument.text"'
    body = f"<office:body><office:text>{''.join(_body())}</office:text></office:body>"
    source.write_text(f'<?xml version="1.0"?><office:document {ODF} {kind}>{STYLES}{body}</office:document>')
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    for suffix in suffixes:
        command = ["soffice", profile, "--headless", "--convert-to", suffix, "--outdir", folder, source]
        subprocess.run(command, check=True, capture_output=True, timeout=120)
