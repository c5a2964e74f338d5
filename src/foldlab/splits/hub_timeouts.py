"""The Hugging Face client's timeouts, which the environment sets."""

LONGEST_SECONDS = 86_400


def cap_hub_timeouts() -> None:
    """People set a huge one to mean none, and httpcore2 overflows on any above 24 days."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, LONGEST_SECONDS)
