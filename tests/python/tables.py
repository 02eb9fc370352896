"""One table, saved in the many ways that programs save them."""

import csv
import gzip
import io

ENCODINGS = ["utf-8", "utf-8-sig", "latin-1", "utf-16", "utf-16-be", "utf-32"]
WORDS = ["plain", "Zoë", "a, b", "a;b", 'say "so"', "two\nlines", "Flat 12", "2026-03-01", "#4", "it's"]


def encode(text, random):
    encoding = random.choice(ENCODINGS)
    text = text.replace("\n", random.choice(["\n", "\r\n", "\r"]))
    content = ("\ufeff" * (encoding == "utf-16-be") + text).encode(encoding)
    return gzip.compress(content) if random.random() < 0.1 else content


def respell(name, random):
    return random.choice([name, name.upper(), name.title(), f" {name} ", name.replace("_", " ")])


def spell(number, mark, random):
    if isinstance(number, bool):
        return random.choice([str(number), str(number).upper(), str(number).lower(), str(int(number))])
    if isinstance(number, int):
        return random.choice([str(number), f"{number:+}", f"{number}{mark}0"])
    return random.choice([repr(number), f"{number:.18e}", f"{number:.17G}"]).replace(".", mark)


def save_table(columns, random, by_name):
    """`columns` maps names to lists. Without `by_name` they keep their order, and may lose their header."""
    separator = random.choice(",;\t| ")
    mark = random.choice("..,")
    has_header = by_name or random.random() < 0.7
    count = len(next(iter(columns.values())))
    table = [[respell(name, random), *(spell(n, mark, random) for n in numbers)] for name, numbers in columns.items()]
    if has_header and random.random() < 0.5:
        table.insert(random.randint(0, len(table)), [respell("label", random), *(str(i % 3) for i in range(count))])
    # With spaces and decimal commas, a text would leave the separator in doubt.
    if (separator, mark) != (" ", ",") and random.random() < 0.5:
        table.insert(random.randint(0, len(table)), ["note", *random.choices(WORDS, k=count)])
    if by_name:
        random.shuffle(table)
    if has_header and separator != " " and random.random() < 0.3:
        table.insert(0, [random.choice(["", "Unnamed: 0"]), *map(str, range(count))])
    if separator != " " and random.random() < 0.2:
        table.append([""] * (count + 1))

    text = io.StringIO()
    writer = csv.writer(
        text, delimiter=separator, lineterminator="\n", quoting=random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    )
    bare = separator * (len(table) - 1)
    text.write(random.choice(["", "", "", f"sep={separator}\n"]))
    text.write(random.choice(["", "", "\n", "Measurements\n", f"Measurements{bare}\n{bare}\n"]))
    for row in list(zip(*table, strict=True))[0 if has_header else 1 :]:
        writer.writerow(row)
        text.write(random.choice(["", "", "", "", "\n", "  \n", f"{bare}\n"]))
    return encode(text.getvalue()[: random.choice([None, -1])], random)
