"""Model-written sittings, in the shape of the House of Commons' XML."""


def sitting(language, body, number=2):
    items = {"ParliamentNumber": 42, "SessionNumber": 1, "MetaNumberNumber": f"{number:03}"}
    items |= {"MetaDateNumYear": 2015, "MetaDateNumMonth": 12, "MetaDateNumDay": f"{number + 2:02}"}
    header = "".join(f'<ExtractedItem Name="{k}">{v}</ExtractedItem>' for k, v in items.items())
    return (
        f'\ufeff<?xml version="1.0" encoding="UTF-8"?>\n<Hansard xml:lang="{language}">'
        f"<ExtractedInformation>{header}</ExtractedInformation>"
        f"<HansardBody>{body}</HansardBody></Hansard>"
    ).encode()
