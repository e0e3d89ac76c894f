"""Seeded text that looks like English. Its words, sentence patterns and tags are model-labelled."""

import random
from dataclasses import dataclass
from itertools import pairwise

from oracle import Rows

Sentence = list[tuple[str, str]]

WORDS = {
    "DT": "the the the a a this that every some no",
    "NN": "dog cat report ship harbour light watch plan run work engine café fox bridge garden price naïveté",
    "NNS": "dogs cats reports ships lights watches plans runs works prices children boats U.S.-imports",
    "NNP": "Smith Lee Ada London Zoë Müller İzmir NASA J. Q Ørsted Reed Mark Paris Acme",
    "NNPS": "Alps Danes Smiths",
    "TITLE": "Mr. Dr. Mrs. Prof. St.",
    "VB": "run watch light plan ship work report see mend carry",
    "VBZ": "runs watches lights plans ships works reports sees is barks",
    "VBP": "run watch light plan ship work are have bark",
    "VBD": "ran watched lit planned shipped worked saw left was arrived",
    "VBN": "watched lit planned shipped seen left mended",
    "VBG": "running watching planning shipping working",
    "JJ": "light quick brown old well-known fast late small quiet lazy",
    "JJR": "lighter older faster later",
    "JJS": "oldest fastest best",
    "RB": "fast late well quietly often never home",
    "RBR": "later faster more",
    "RBS": "most",
    "RP": "up out over off",
    "IN": "in on over near after that with of at",
    "CC": "and but or",
    "PRP": "she he it they we I her",
    "PRP$": "her his its their our",
    "MD": "can will may could",
    "TO": "to",
    "EX": "there",
    "PDT": "all half",
    "WDT": "which that",
    "WP": "who what",
    "WP$": "whose",
    "WRB": "when why how",
    "UH": "oh well yes",
    "CD": "two ten 7 42 1999 3.14 1,200 3/4 10-125 B52s ٣٤ 365",
    "FW": "λόγος Москва ひらがな カタカナー 東京 ไทย 𐐀𐐨𐐁 ǅem ªº 𠮷田",
    "SYM": "😀 👍🏽 a😀b &amp; § Ⅷ + 𝟙𝟚",
    "LS": "i ii b",
}
ENDINGS = {
    "NN": "ion",
    "NNS": "s",
    "NNP": "",
    "VB": "ize",
    "VBZ": "s",
    "VBD": "ed",
    "VBN": "ed",
    "JJ": "al",
    "RB": "ly",
}
PHRASES = {
    "NP": "DT NN|DT NN|DT JJ NN|NNS|JJ NNS|PRP|NNP|TITLE NNP|PRP$ NN|CD NNS|NNP 's/POS NN|DT NN NN|DT JJS NNS|"
    "DT NN IN NP|PDT DT NNPS|DT RBS JJ FW|$/$ CD|DT NN #/# CD|NNP Inc./NNP|DT NN WDT VBZ",
    "VP": "VBZ NP|VBD NP|VBD RB|VBP NP IN NP|MD VB NP|VBD RP NP|was/VBD VBN IN NP|is/VBZ VBG RBR|"
    "did/VBD n't/RB VB NP|VBZ TO VB|VBD at/IN CD p.m./RB|is/VBZ JJR|VBD NP ,/, NNS etc./FW",
    "S": "NP VP ./.|NP VP ./.|NP VP ./.|NP VP ,/, CC NP VP ./.|WRB MD NP VB ?/.|WP VP ?/.|UH ,/, NP VP !/.|"
    "“/`` NP VP ./. ”/''|NP (/-LRB- NP )/-RRB- VP ./.|EX is/VBZ NP :/: SYM NP .../:|LS )/-RRB- WP$ NN VP ?/. !/.|"
    "NP VP ;/: NP VP ./.|IN NP ,/, NP VP SYM ./.",
}
ABBREVIATIONS = "Mr. Dr. Mrs. Prof. St. Inc. etc. p.m. m."
JOINS_LEFT = {".", ",", "?", "!", ":", ";", ")", "”", "...", "'s", "n't"}
JOINS_RIGHT = {"(", "“", "$", "#"}
ODD = [
    *"\t\n\r\x0b\x1c\x1f\x85\xa0\u2003\u2028\u202f\u3000\u200b\ufeff\0\x07.!?\"'[}`。😀𐐀",
    "  ",
    "\r\n",
    " . ",
    ". ",
    "A.\n",
]


@dataclass
class Corpus:
    rng: random.Random
    invented: int = 300
    """How many made-up stems there are. They are drawn with a long tail, as real words are."""

    def stem(self) -> str:
        number, stem = int(self.invented ** self.rng.random()) + 20, ""
        while number:
            number, syllable = divmod(number, 75)
            stem += "bdfgklmnprstvzh"[syllable // 5] + "aeiou"[syllable % 5]
        return stem + "n"

    def expand(self, symbol: str) -> Sentence:
        if symbol in PHRASES:
            return [pair for part in self.rng.choice(PHRASES[symbol].split("|")).split() for pair in self.expand(part)]
        if "/" in symbol:
            word, tag = symbol.split("/")
        elif symbol in ENDINGS and self.rng.random() < 0.4:
            word, tag = (self.stem().title() if symbol == "NNP" else self.stem() + ENDINGS[symbol]), symbol
        else:
            word, tag = self.rng.choice(WORDS[symbol].split()), symbol.replace("TITLE", "NNP")
        return [(word, tag)]

    def sentence(self) -> Sentence:
        (word, tag), *rest = self.expand("S")
        return [(word[0].upper() + word[1:], tag), *rest]

    def text(self, joint: str = "") -> str:
        """A sentence, with `joint` between the tokens that no space parts."""
        words = [word for word, _ in self.sentence()]
        gaps = (joint if a in JOINS_RIGHT or b in JOINS_LEFT else " " for a, b in pairwise(words))
        return words[0] + "".join(gap + word for gap, word in zip(gaps, words[1:]))

    def training(self, kind: str, sentences: int) -> Rows:
        if kind == "tagger":
            tagged = (self.sentence() for _ in range(sentences))
            return [[word for word, _ in pairs] + [tag for _, tag in pairs] for pairs in tagged]
        if kind == "tokenizer":
            return [[self.text("<SPLIT>")] for _ in range(sentences)]
        return [[self.text() for _ in range(5)] for _ in range(sentences // 5)]

    def inputs(self, kind: str, sentences: int) -> Rows:
        """Lists of tokens for a tagger, and otherwise paragraphs."""
        if kind == "tagger":
            return [[word for word, _ in self.sentence()] for _ in range(sentences)]
        return [[" ".join(self.text() for _ in range(5))] for _ in range(sentences // 5)]

    def roughen(self, text: str) -> str:
        """Puts odd characters in, and sometimes cuts the ends off."""
        if self.rng.random() < 0.2:
            start = self.rng.randrange(len(text) + 1)
            text = text[start : start + self.rng.randrange(20)]
        for _ in range(self.rng.randrange(2 + len(text) // 12)):
            at = self.rng.choice([0, len(text), *(self.rng.randrange(len(text) + 1) for _ in range(6))])
            text = text[:at] + self.rng.choice(ODD) + text[at:]
        return text
