from dataclasses import replace

import pytest

from lisse.encoders.language import check_language, is_english
from lisse.encoders.reference import EncoderReference
from lisse.encoders.selection import AUTO, ENGLISH, MULTILINGUAL
from lisse.errors import InputError

REFERENCE = EncoderReference(ENGLISH, "a" * 40, "fingerprint", None)
ENGLISH_TEXTS = [
    "I would not order from this shop again, it took weeks",
    "The screen broke after two days of use",
]
OTHER_TEXTS = [
    "Je ne commanderai plus jamais dans cette boutique, trop lent",
    "Le colis est arrivé en retard",
    "Der Bildschirm war nach zwei Tagen kaputt, was für ein Ärger",
    "Das Produkt ist kaputt",
    "La pantalla se rompió a los dos días y no me han contestado",
    "El servicio fue muy lento",
    "Il pacco è arrivato in ritardo e nessuno ha risposto",
    "送餐太慢了，菜都凉了",
    "iPhone 的电池不耐用",
    "Очень долго везли",
]
SHORT_TEXTS = [
    *(
        "great",
        "café closed",
        "usb c cable 2m",
        "Ok lar... Joking wif u oni...",
        "die hard fans",
        "12345",
        "",
    ),
    *("Eau de Parfum pour Homme", "La Roche-Posay Anthelios SPF 50", "Nestlé Nescafé Dolce Gusto"),
    *(
        "crème brûlée recipe",
        "Los Angeles to Las Vegas",
        "MIT webinar 5pm EST",
        "10 μF capacitor",
        "𝐁𝐢𝐠 𝐬𝐚𝐥𝐞",
    ),
    "We loved the 麻婆豆腐 at this place",
]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([*ENGLISH_TEXTS, "great", "café closed"], True),
        (["送餐太慢了，菜都凉了", "味道不错"], False),
        (["Der Bildschirm war nach zwei Tagen kaputt, was für ein Ärger"], False),
        (["La pantalla se rompió a los dos días y no me han contestado"], False),
        ([*ENGLISH_TEXTS * 5, "Очень долго везли"], False),
        ([*ENGLISH_TEXTS, "Je ne commanderai plus jamais dans cette boutique, trop lent"], False),
    ],
)
def test_is_english_accepts_only_english_columns(texts, expected):
    assert is_english(texts) is expected


@pytest.mark.parametrize("text", OTHER_TEXTS)
def test_other_language_is_counted(text):
    assert check_language(REFERENCE, [*ENGLISH_TEXTS, text, text], AUTO) == 2


@pytest.mark.parametrize("text", SHORT_TEXTS)
def test_names_and_keywords_are_not_counted(text):
    assert check_language(REFERENCE, [text], AUTO) == 0


def test_majority_in_other_languages_is_an_error_that_names_both_remedies():
    with pytest.raises(InputError, match=f"10 of 12 texts.*{MULTILINGUAL}.*{ENGLISH}"):
        check_language(REFERENCE, [*OTHER_TEXTS, *ENGLISH_TEXTS, *[None] * 20], AUTO)


@pytest.mark.parametrize("setting", [ENGLISH, [AUTO, ENGLISH]])
def test_naming_the_english_encoder_overrides_the_error(setting):
    assert check_language(REFERENCE, OTHER_TEXTS, setting) == len(OTHER_TEXTS)


def test_other_encoders_are_not_checked():
    assert check_language(replace(REFERENCE, name=MULTILINGUAL), OTHER_TEXTS, AUTO) == 0
