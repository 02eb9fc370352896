"""Made-up sentences to calibrate an encoder on: several topics, forms and lengths."""

import random

# For each topic: who, what they did, and where or why.
TOPICS = [
    (
        ["the chef", "my grandmother", "a tired baker", "two students"],
        ["burned the onion soup", "made fresh bread and jam", "ordered spicy noodles", "forgot to salt the pasta"],
        ["before the guests arrived", "in a tiny kitchen", "for a birthday dinner"],
    ),
    (
        ["the central bank", "our accountant", "a small company", "nervous investors"],
        ["raised interest rates by 0.25%", "sold $3 million of shares", "reported a loss", "refused the loan"],
        ["after the markets closed", "in the third quarter of 2021", "because prices kept rising"],
    ),
    (
        ["a brown dog", "the neighbour's cat", "three wild horses", "an old owl"],
        ["chased a ball", "slept all afternoon", "swam across the river", "found something to eat"],
        ["in the park", "under a tall tree", "while snow was falling"],
    ),
    (
        ["the new server", "a software update", "my laptop", "the help desk"],
        ["deleted the wrong file", "asked for a password", "ran out of memory", "locked every account"],
        ["at 4:30 in the morning", "without any warning", "during the nightly backup"],
    ),
    (
        ["the goalkeeper", "a young runner", "the visiting team", "their coach"],
        ["won the final 3-1", "broke a ten-year record", "missed the train", "left with an injured knee"],
        ["in front of a huge crowd", "on Saturday", "despite the heavy rain"],
    ),
    (
        ["Dr. Okafor", "the night nurse", "a team of biologists", "one patient"],
        ["tested a vaccine", "described a rare fever", "counted the cells twice", "recommended more sleep"],
        ["at a hospital in Lisbon", "over six long weeks", "and published the results"],
    ),
    (
        ["the mayor", "a judge", "hundreds of farmers", "the foreign minister"],
        ["opposed the new law", "called for an election", "signed the agreement", "demanded an apology"],
        ["outside parliament", "on live television", "although few people listened"],
    ),
    (
        ["a street musician", "the film's director", "my little sister", "an unknown painter"],
        ["played the violin", "wrote a sad, funny story", "hated the ending", "drew the sea at night"],
        ["for the first time", "on a trip to Japan", "just to pass the time"],
    ),
]
FORMS = [
    "{who} {what}.",
    "{who} {what} {where}.",
    "Is it true that {who} {what} {where}?",
    "I can't believe that {who} {what}!",
    'She said: "{who} {what} {where}."',
]


def compose(count: int) -> list[str]:
    """The same `count` different texts on every call. About a third have two sentences."""
    choose = random.Random(0).choice

    def sentence() -> str:
        who, what, where = map(choose, choose(TOPICS))
        text = choose(FORMS).format(who=who, what=what, where=where)
        return text[0].upper() + text[1:]

    texts: dict[str, None] = {}
    while len(texts) < count:
        texts[" ".join(sentence() for _ in range(choose([1, 1, 2])))] = None
    return list(texts)
