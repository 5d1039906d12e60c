"""Attachments as providers' APIs take them."""

from base64 import b64encode
from collections.abc import Collection

from purra_interaction.base.limits import check_one_of
from purra_interaction.domain.types.attachments import MEDIA_TYPES, Attachment
from purra_interaction.errors import InvalidArgument

PDF_NAME = "attachment.pdf"  # OpenAI wants a name for each file


def checked_types(media_types: Collection[str]) -> tuple[str, ...]:
    if isinstance(media_types, str) or not isinstance(media_types, Collection):
        raise InvalidArgument(f'`media_types` must be like ["image/png"], not {media_types!r}.')
    return tuple(check_one_of("media_types", each, MEDIA_TYPES) for each in media_types)


def in_base64(attachment: Attachment) -> str:
    return b64encode(attachment.data).decode()


def data_url(attachment: Attachment) -> str:
    return f"data:{attachment.media_type};base64,{in_base64(attachment)}"
