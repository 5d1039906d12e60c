"""Two small attachments, and a tool that returns them."""

from purra_interaction import Attachment, tool

PNG = Attachment(b"\x89PNG\r\n\x1a\n\x00\xff pixels", "image/png")
PDF = Attachment(b"%PDF-1.7\n\x00\xff pages", "application/pdf")


@tool
def scan():
    return ["Two pages", PNG, PDF]
