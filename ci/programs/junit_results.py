"""Prints the name and result of each test in a JUnit XML file, without the times."""

import sys
from xml.etree import ElementTree

for case in ElementTree.parse(sys.argv[1]).iter("testcase"):
    problems = [child.tag for child in case if child.tag in ("failure", "error", "skipped")]
    print(case.get("name"), *(problems or ["passed"]))
