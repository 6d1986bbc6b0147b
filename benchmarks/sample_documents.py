"""The same sentences as a document of each kind, for commands.py."""

import json
import zipfile
from xml.sax.saxutils import escape

KINDS = "txt", "md", "html", "srt", "po", "xlf", "docx"
_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_XLIFF = '<xliff version="1.2"><file source-language="en" target-language="fr"><body>{}</body>'


def write_documents(folder, texts):
    def each(form, written=str):
        return "".join(form.format(at=at, text=written(text)) for at, text in enumerate(texts, 1))

    units = each('<trans-unit id="{at}"><source>{text}</source></trans-unit>\n', escape)
    contents = {
        "txt": each("{text}\n\n"),
        "md": each("- **{at}** {text}\n"),
        "html": each("<p><b>{at}</b> {text}</p>\n", escape),
        "srt": each("{at}\n00:00:01,000 --> 00:00:02,000\n{text}\n\n"),
        "po": each('msgctxt "{at}"\nmsgid {text}\nmsgstr ""\n\n', _quoted),
        "xlf": _XLIFF.format(units) + "</file></xliff>",
    }
    for kind, content in contents.items():
        (folder / f"document.{kind}").write_text(content, "utf-8")
    body = each("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>", escape)
    with zipfile.ZipFile(folder / "document.docx", "w") as docx:
        part = f'<w:document xmlns:w="{_WORD}"><w:body>{body}</w:body></w:document>'
        docx.writestr("word/document.xml", part)


def _quoted(text):
    return json.dumps(text, ensure_ascii=False)
