import numpy as np
import pandas as pd

from onlinrel_jax.cli.main import main


def test_it_compares_policies_on_a_file(tmp_path, capsys):
    x = np.random.default_rng(0).normal(size=300)
    pd.DataFrame({"x": x, "id": range(300), "y": x > 0}).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    assert main(["evaluate", str(path), "--label=y", "--drop=id", f"--out={tmp_path}"]) == 0
    assert "300 rows, 2 features, 2 classes (False, True)" in capsys.readouterr().out
    mistakes = pd.read_csv(tmp_path / "summary.csv", index_col=0)["mean"]
    assert (mistakes.drop("Uniform") < mistakes["Uniform"] / 2).all()


def test_a_missing_file_is_one_line(tmp_path, capsys):
    assert main(["evaluate", str(tmp_path / "none.csv"), "--label", "-1"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "No such file" in line
