"""datatrove's WarcReader and Trafilatura with their defaults, in datatrove's environment: SHARD TEXTS.json"""

import json
import sys
from pathlib import Path

from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.readers import WarcReader
from loguru import logger

from benchmarks.pairing import Result, serve


def extract(shard: Path, out: Path) -> Result:
    pages = WarcReader(str(shard.parent), glob_pattern=shard.name).run()
    texts = [page.text for page in Trafilatura().run(pages)]
    out.write_text(json.dumps(texts))
    return {"texts": len(texts)}


if __name__ == "__main__":
    logger.remove()
    # So that its import is not timed: the extractor's sandbox is forked from this process.
    __import__("trafilatura")
    serve(lambda: extract(Path(sys.argv[1]), Path(sys.argv[2])))
