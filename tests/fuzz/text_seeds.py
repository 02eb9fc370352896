"""The `dataset` fuzzer's first tables and JSON Lines, for the models of seeds.py."""

import gzip
import json

TEXT_WORDS = [
    *["sep=;", "\r\n", '""', "# ", "Unnamed: 0", "label", "x_0", "ids[1]", "rate", "0,1,2", "1,234", "1.234,5"],
    *[
        "NaN",
        "-Infinity",
        "true",
        "null",
        "N/A",
        "1e999",
        "e-400",
        "18446744073709551615",
        "\ufeff",
        "\u00a0",
        "\u2212",
    ],
    *['{"x":', '"labels":', "[[", "]]", "[]", "\\u0078", '\\"'],
]


def text_datasets():
    table = "x_0,x_1,x_2,ids,rate,note,label\n" + '0.5,-1e3,nan,7,true,"a ""b""\nc",1\n' * 4
    german = table.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    yield from (table.encode(encoding) for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
    yield f"sep=;\r\nGröße;;\r\n;;\r\n{german}".encode("latin-1")
    yield gzip.compress(table.replace(",", "\t").encode(), mtime=0)
    yield b"# Title\n# x0 x1 x2 ids rate\n" + b"1.0e+00 2.5e-01 3 4 0\n" * 4 + b"# End"
    yield b",0,1,2\n0,1.5,2.5,3.5,\n1,4.5,5.5,6.5,\n"

    sample = {"x": [0.5, 1, float("inf")], "ids": [1, 2], "rate": True, "label": 1, "é": {"a": ["]"]}}
    for changes in [{}, {"ids": [3], "label": [1, 2]}, {"x": [[1, 2, 3]] * 2, "ids": [[1], [2]], "label": "a"}]:
        yield "\n".join(json.dumps(sample | (changes if i % 2 else {})) for i in range(4)).encode()
    yield b"[1, 2, 3]\n[[4, 5, 6]]\n"
