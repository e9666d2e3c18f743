import random

import pytest

from lisse.errors import InputError

WESTERN_WORDS = [
    *("été,forêt", "été,hiver", "Nîmes,Lyon", "café,tea", "Müller,Meier", "groß,klein", "sí,no", "não,sim"),
    *("5 €,none", "£5,none", "5°C,none", "m²,ha", "µg,mg", "it’s,its", "año,mes", "Malmö,Århus", "blå,rød"),
    *("città,paese", "très bien,mal", "São Paulo,José", "a – b,c", "1\xa0234,none", "naïve,crème", "½,¼"),
    *(
        "élevé,modéré",
        "Zürich,Genève",
        "“yes”,“no”",
        "señal,niño",
        "Ísland,Þór",
        "ÉLEVÉ,BAS",
        "œuf,à voir",
        "à faire,fait",
        "Ø 12,none",
        "créé,réglé",
        "Größe,Maß",
        "ação,opções",
    ),
]


def build_table(words, interval=1):
    generator = random.Random(0)
    labels = [words[i // interval % len(words)] if i % interval == 0 else "" for i in range(600)]
    return "a;b;label\r\n" + "".join(
        f"{generator.random():.3f};{i % 5};{y}\r\n" for i, y in enumerate(labels)
    )


@pytest.mark.parametrize("interval", [1, 300])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *[("cp1252", words) for words in WESTERN_WORDS],
        *[(name, "été,forêt") for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")],
        ("cp1250", "duży,mały"),
        ("cp1250", "špatný,střední"),
        ("cp1250", "Łódź,Lublin"),
        ("cp1251", "кошка,собака"),
        ("cp1253", "ναι,όχι"),
        ("cp1254", "kötü,yanlış"),
        ("cp932", "ねこ,いぬ"),
        ("cp949", "좋음,나쁨"),
        ("gbk", "好评,差评"),
    ],
)
def test_encoding_is_detected(read_columns, encoding, words, interval):
    content = build_table(words.split(","), interval).encode(encoding)
    assert set(read_columns(content)["label"]) - {""} == set(words.split(","))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_accent_may_come_late(read_columns, encoding):
    content = "x,label\n" + f"1.5{'0' * 100},\n" * 12_000 + "2.5,été\n3.5,hiver\n"
    assert read_columns(content.encode(encoding))["label"][-2:] == ["été", "hiver"]


def test_only_a_detected_code_page_gets_a_note(read_notes):
    content = build_table(["кошка", "собака"])
    assert "read as cp1251" in read_notes(content.encode("cp1251"))
    assert read_notes(content.encode("cp1251"), encoding="cp1251") == read_notes(content) == ""


@pytest.mark.parametrize(
    ("saved_as", "requested"),
    [("koi8-r", "KOI8-R"), ("utf-8", "koi8-r"), ("utf-16", "koi8-r"), ("utf-16-le", "utf-16")],
)
def test_option_overrides_detection_but_not_unicode(read_columns, saved_as, requested):
    content = "x,label\n1.5,да\n2.5,нет\n".encode(saved_as)
    assert read_columns(content, encoding=requested)["label"] == ["да", "нет"]


def test_uncertain_encoding_is_an_error_that_names_the_option(read_columns):
    with pytest.raises(InputError, match=r"uncertain.*encoding="):
        read_columns("x,label\n1.5,好评1\n2.5,好评2\n".encode("gbk"))  # as likely in Korean


@pytest.mark.parametrize("name", ["klingon", "hex"])
def test_unknown_encoding_is_an_error(read_columns, name):
    with pytest.raises(InputError, match="unknown encoding"):
        read_columns("x,label\n1.5,a\n", encoding=name)


@pytest.mark.parametrize(
    ("encoding", "bom", "word"),
    [
        *[(name, "\ufeff", "été") for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-be")],
        *[("cp1252", "", "été"), ("cp1251", "", "кошка"), ("cp932", "", "ねこ"), ("gbk", "", "合格")],
    ],
)
def test_output_keeps_the_encoding(rewrite, encoding, bom, word):
    content = f"{bom}label;x\r\n{word}1;1,5\r\n;2,5\r\n{word}2;3,5\r\n"
    expected = (
        f"{bom}label;x;label_predicted;label_confidence\r\n"
        f"{word}1;1,5;{word}1;\r\n;2,5;{word}1;0,750\r\n{word}2;3,5;{word}2;\r\n"
    )
    assert rewrite(content.encode(encoding)) == expected.encode(encoding)


def test_output_keeps_bytes_that_share_a_character(rewrite):
    name = "たかはし".encode("cp932") + b"\xfb\xfc"  # Python encodes this character as EE E0
    output = rewrite(b"name,x,label\n" + name + b",1.5,a\n" + name + b",2.5,\n")
    assert output.splitlines()[1:] == [name + b",1.5,a,a,", name + b",2.5,,a,0.750"]


def test_class_outside_the_encoding_fails_the_check(open_content, build_output):
    table_file = open_content("café,x\n1,2.5\n".encode("cp1252"))
    with pytest.raises(InputError, match="cannot hold the model's '狗'"):
        table_file.check_output(build_output(table_file, predicted="狗"))
