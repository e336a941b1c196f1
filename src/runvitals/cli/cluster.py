"""Show each node's memory and devices, where the figures came from, and how old they are."""

import argparse

from runvitals.cli.cluster_arguments import add_cluster_arguments, age_notes, read_cluster
from runvitals.cli.common import print_json
from runvitals.cluster.state import FORMAT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cluster_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, which --state reads")


def main(options: argparse.Namespace) -> int:
    nodes = read_cluster(options)
    if options.json:
        print_json({"format": FORMAT, "nodes": nodes})
    else:
        from runvitals.views.cluster import print_nodes

        print_nodes(nodes, age_notes(options))
    return 0
