"""Whether texts suit the English default encoder, judged by their script and their function words."""

import re
from collections.abc import Iterable, Sequence
from itertools import filterfalse

from lisse.cells.content import sample_evenly
from lisse.encoders.defaults import ENGLISH, MULTILINGUAL
from lisse.encoders.reference import EncoderReference
from lisse.encoders.setting import EncoderSetting, list_encoder_names
from lisse.errors import InputError, format_option


def _split_words(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Frequent in English, and rare in related languages.
_ENGLISH_WORDS = _split_words(
    "the and to you your it its for with that this not my have has had are be but at from by on what "
    "they she his her will would can how when about very after"
)
_MORE_ENGLISH_WORDS = _split_words("of is i we if or who why there all out up just got get like")
# Frequent in another language of the Latin script, and rare in English text.
_FOREIGN_WORDS = _split_words(
    # French
    "je il elle nous vous ils est sont était été une du des aux ce cette ces qui que qu pas ne dans avec "
    "mais très trop mon mes votre leur tout bien jamais rien peu fait suis avez ont peut être "
    "à ça où sur "
    # German
    "der das dem ein eine einen einem einer und ist sind nicht kein keine ich sie wir ihr mein mit für "
    "auf aus bei nach von zu zum zur sehr aber auch noch nur wie wird wurde werden habe haben kann sich oder "
    "nie leider schon meine "
    # Spanish, Portuguese and Italian
    "una unos por para pero muy más está están fue esta este esto como cuando porque sus hay tiene nada todo "
    "puede nunca não uma muito foi são você meu minha é è che sono questo questa molto "
    "della nel alla gli più "
    # Dutch and Scandinavian
    "het een niet ik zijn voor ook maar heb geen wordt och att är inte jag det ikke jeg og på som "
    # Polish, Czech, Turkish, Indonesian and Vietnamese
    "nie się jest że bardzo dla jsem není bir bu için çok değil yang tidak saya ini dengan untuk không của là"
)
# These also occur in English, as words or in names and loan phrases, so each counts half.
_AMBIGUOUS_WORDS = _split_words(
    "de la le les el los las del di da un en et es se si su al au lo y con pour die den im am er um non van "
    "mi ha son plus"
)
_WORD = re.compile(r"[^\W\d_]+")
_NON_LATIN_PAIR = re.compile(r"[^\W\d_\x00-\u024f]{2}")
# Greek to Khmer, Georgian, Greek with diacritics, and the East Asian scripts; not stylized Latin letters.
_NON_LATIN_RUN = re.compile("[\u0370-\u17ff\u1f00-\u1fff\u3040-\ud7af]{2,}")
_SAMPLE_SIZE, _MAX_CHARACTERS, _MIN_SENTENCE_WORDS = 1_000, 1_000, 8


def is_english(texts: Sequence[str]) -> bool:
    """False if in doubt: the multilingual encoder reads English, but the English one reads nothing else."""
    texts = [text[:_MAX_CHARACTERS] for text in sample_evenly(texts, _SAMPLE_SIZE)]
    if sum(bool(_NON_LATIN_PAIR.search(text)) for text in texts) > 0.03 * len(texts):
        return False
    word_lists = [_WORD.findall(text.lower()) for text in texts]
    sentences = [words for words in word_lists if len(words) >= _MIN_SENTENCE_WORDS]
    sample, min_fraction = (sentences, 0.85) if len(sentences) >= len(texts) / 10 else (word_lists, 0.5)
    return sum(not _ENGLISH_WORDS.isdisjoint(words) for words in sample) >= min_fraction * len(sample)


def check_language(reference: EncoderReference, texts: Iterable[str | None], setting: EncoderSetting) -> int:
    """The number of `texts` that are plainly not English, if `reference` is the English default; else 0.

    Raises InputError if most are, unless `setting` names that encoder. Missing texts are ignored.
    """
    if reference.name != ENGLISH:
        return 0
    present = [text for text in texts if isinstance(text, str)]
    foreign_texts = set(filter(_is_other_language, set(present)))
    foreign_count = sum(text in foreign_texts for text in present)
    if foreign_count > len(present) / 2 and ENGLISH not in list_encoder_names(setting):
        raise InputError(
            f"{foreign_count:,} of {len(present):,} texts are not in English, but the model's encoder reads "
            f"English only; train again with {format_option('encoder', MULTILINGUAL)}, "
            f"or give {format_option('encoder', ENGLISH)} to predict anyway"
        )
    return foreign_count


def _is_other_language(text: str) -> bool:
    """False if in doubt, as for names and keywords."""
    text = text[:_MAX_CHARACTERS]
    words = _WORD.findall(text)
    # Acronyms are ignored, as some equal function words: MIT, EST.
    is_uppercase = text.isupper()
    distinct_words = {word.lower() for word in words if is_uppercase or len(word) == 1 or not word.isupper()}
    english_score = len(distinct_words & _ENGLISH_WORDS) + len(distinct_words & _MORE_ENGLISH_WORDS)
    if not text.isascii():
        non_latin_count = sum(map(len, _NON_LATIN_RUN.findall(text)))
        # A third of the letters suffices, as such texts often hold brand names in Latin letters.
        if non_latin_count > sum(map(len, words)) / (1.5 if english_score else 3):
            return True
    accented_count = len(set(filter(str.islower, filterfalse(str.isascii, words))) - _FOREIGN_WORDS)
    score = (
        len(distinct_words & _FOREIGN_WORDS) + (len(distinct_words & _AMBIGUOUS_WORDS) + accented_count) / 2
    )
    is_title = 2 * sum(word[0].isupper() for word in words) > len(words)
    min_score = max(2 if is_title else 1.5, len(distinct_words) / 15)
    return len(distinct_words) >= 3 and score - english_score >= min_score
