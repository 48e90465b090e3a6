"""Two classes of one name link without a word, and then run each other's inline functions."""

import collections
import re

DEFINITION = re.compile(r"^(?:namespace ([\w:]+) \{|(?:class|struct) (\w+)\b[^;<\n]*\{)", re.M)


def test_no_two_headers_define_a_class_of_one_name(checkout):
    headers = collections.defaultdict(set)
    for path in [*checkout.glob("cc/**/*.h"), *checkout.glob("c_api/**/*.h")]:
        namespace = ""
        for opened, name in DEFINITION.findall(path.read_text()):
            namespace = opened or namespace
            if name:
                headers[f"{namespace}::{name}"].add(path)
    assert "shardwise::Tensor" in headers
    assert {name: paths for name, paths in headers.items() if len(paths) > 1} == {}
