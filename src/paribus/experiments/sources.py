"""Where the experiments' files come from: a folder of the user's, or their publishers."""

from dataclasses import dataclass
from pathlib import Path

import pooch

from paribus.core.errors import InputError, first_line

_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_MNIST = "https://storage.googleapis.com/cvdf-datasets/mnist"
_FASHION = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
_DEBIAN_DATA = Path("/usr/share/datasets")


@dataclass(frozen=True)
class Source:
    """A published file. `checksum` is a SHA-256 unless it names another hash."""

    url: str
    checksum: str


SOURCES = {
    "uci/winequality-white.csv": Source(
        f"{_UCI}/wine-quality/winequality-white.csv",
        "76c3f809815c17c07212622f776311faeb31e87610d52c26d87d6e361b169836",
    ),
    "uci/wine.data": Source(
        f"{_UCI}/wine/wine.data",
        "6be6b1203f3d51df0b553a70e57b8a723cd405683958204f96d23d7cd6aea659",
    ),
    "uci/crx.data": Source(
        f"{_UCI}/credit-screening/crx.data",
        "fff49bc186cbddb3ace7371d40d9fbbb3af4f126019c13ff3f562249b1454f4d",
    ),
    "uci/krkopt.data": Source(
        f"{_UCI}/chess/king-rook-vs-king/krkopt.data",
        "497b61d20d3d9e2ce310f9f4d2ca92dbdb0691d9e449d983ec6f7baf387dc7a9",
    ),
    "uci/ecoli.data": Source(
        f"{_UCI}/ecoli/ecoli.data",
        "008bd8fbb1d8b34040c3c8c4e987cac2a7ebf116e008b140cc6441be5261ba1d",
    ),
    "uci/abalone.data": Source(
        f"{_UCI}/abalone/abalone.data",
        "de37cdcdcaaa50c309d514f248f7c2302a5f1f88c168905eba23fe2fbc78449f",
    ),
    "mnist/train-images-idx3-ubyte.gz": Source(
        f"{_MNIST}/train-images-idx3-ubyte.gz",
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    ),
    "mnist/train-labels-idx1-ubyte.gz": Source(
        f"{_MNIST}/train-labels-idx1-ubyte.gz",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    ),
    "mnist/t10k-images-idx3-ubyte.gz": Source(
        f"{_MNIST}/t10k-images-idx3-ubyte.gz",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    ),
    "mnist/t10k-labels-idx1-ubyte.gz": Source(
        f"{_MNIST}/t10k-labels-idx1-ubyte.gz",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
    "fashion-mnist/train-images-idx3-ubyte.gz": Source(
        f"{_FASHION}/train-images-idx3-ubyte.gz", "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d"
    ),
    "fashion-mnist/train-labels-idx1-ubyte.gz": Source(
        f"{_FASHION}/train-labels-idx1-ubyte.gz", "md5:25c81989df183df01b3e8a0aad5dffbe"
    ),
    "fashion-mnist/t10k-images-idx3-ubyte.gz": Source(
        f"{_FASHION}/t10k-images-idx3-ubyte.gz", "md5:bef4ecab320f06d8554ea6380940ec79"
    ),
    "fashion-mnist/t10k-labels-idx1-ubyte.gz": Source(
        f"{_FASHION}/t10k-labels-idx1-ubyte.gz", "md5:bb300cfdad3c16e7a12a480ee83cd310"
    ),
    "cifar-10-batches-bin": Source(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    ),
}


def locate(name: str, data_dir: Path | None) -> Path:
    """The file or folder `name`. With `data_dir`, nothing is ever downloaded."""
    source = SOURCES[name]
    for folder in (data_dir, _DEBIAN_DATA):
        if folder is not None and (folder / name).exists():
            return folder / name
    packed = source.url.endswith(".tar.gz")
    step = "unpack it so that it makes" if packed else "save it as"
    remedy = f"Download {source.url} and {step} {(data_dir or Path('FOLDER')) / name}"
    if data_dir is not None:
        raise InputError(f"{data_dir} has no {name}. {remedy}.")
    cache = Path(pooch.os_cache("paribus"))
    try:
        pooch.retrieve(
            source.url,
            source.checksum,
            fname=Path(name).name + (".tar.gz" if packed else ""),
            path=(cache / name).parent,
            processor=pooch.Untar(extract_dir="unpacked") if packed else None,
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Can't fetch {name} ({first_line(error)}). {remedy}, then pass --data-dir FOLDER."
        ) from error
    return cache / "unpacked" / name if packed else cache / name
