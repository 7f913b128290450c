"""More PAN texts, made of the given ones' sentences, so that no class is one source's topic or length."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from random import Random

from ..data.augmentation.translation import SENTENCE_END

HUMAN, POLISHED, HUMANIZED, CONTINUED, MIXED, EDITED = range(6)
MIN_WORDS, MAX_WORDS = 40, 180
# Crops of each class, for each given row.
CROP_SHARE = 0.06

Sentences = list[str]


def remix(texts: Sequence[str], labels: Sequence[int], groups: Sequence[int], seed: int) -> list[tuple[str, int]]:
    """New texts with their labels. Rows of one group are versions of one document."""
    random, documents = Random(seed), [SENTENCE_END.split(" ".join(text.split())) for text in texts]
    made = [*_splices(documents, labels, groups, random), *_crops(documents, labels, random)]
    given = {" ".join(sentences) for sentences in documents}
    return [(text, label) for text, label in dict(made).items() if text not in given]


def _splices(
    documents: Sequence[Sentences], labels: Sequence[int], groups: Sequence[int], random: Random
) -> Iterator[tuple[str, int]]:
    """One mixed text for each group that has both a human's version and a machine's."""
    members = defaultdict(list)
    for row, group in enumerate(groups):
        members[group].append(row)
    for rows in members.values():
        humans = [row for row in rows if labels[row] == HUMAN]
        machines = [row for row in rows if labels[row] in (POLISHED, HUMANIZED, CONTINUED)]
        if humans and machines:
            mixed = _take_turns(documents[random.choice(humans)], documents[random.choice(machines)], random)
            if mixed is not None:
                yield mixed, MIXED


def _take_turns(human: Sentences, machine: Sentences, random: Random) -> str | None:
    """Human and machine write a sentence or two in turn. Fewer than three turns would be a continuation."""
    by_human = set(human)
    versions = (human, [sentence for sentence in machine if sentence not in by_human])
    wanted, writer = random.randint(MIN_WORDS, MAX_WORDS), random.random() < 0.25
    turns: list[str] = []
    position = words = 0
    while (words < wanted or len(turns) < 3) and position < len(versions[writer]):
        count = random.randint(1, 2)
        turns.append(" ".join(versions[writer][position : position + count]))
        position, words, writer = position + count, words + len(turns[-1].split()), not writer
    return " ".join(turns) if len(turns) >= 3 else None


def _crops(documents: Sequence[Sentences], labels: Sequence[int], random: Random) -> Iterator[tuple[str, int]]:
    """Equally many of each class, and most from long texts, whose ends training would never read."""
    for label in (HUMAN, POLISHED, HUMANIZED, CONTINUED, EDITED):  # a part of a mixed text may have one writer
        if own := [sentences for sentences, given in zip(documents, labels, strict=True) if given == label]:
            lengths = [sum(map(len, sentences)) for sentences in own]
            for sentences in random.choices(own, lengths, k=round(CROP_SHARE * len(documents))):
                yield _crop(sentences, label, random), label


def _crop(sentences: Sentences, label: int, random: Random) -> str:
    starts = [0, *accumulate(len(sentence.split()) for sentence in sentences)]
    wanted = random.randint(MIN_WORDS, MAX_WORDS)
    if label == CONTINUED:
        # The human's opening stays, and enough after it to reach the machine's part.
        first, wanted = 0, max(wanted, starts[-1] // 2)
    else:
        first = random.choice([index for index, start in enumerate(starts) if starts[-1] - start >= wanted] or [0])
    return " ".join(
        sentence for sentence, start in zip(sentences, starts, strict=False) if 0 <= start - starts[first] < wanted
    )
