"""Appraise 17 surveillance cameras in three stages. Run: python examples/cameras.py

The data and the procedure are those of A. A. Tolstykh, D. N. Chernikov and K. A. Melnik,
"Three-stage procedure of the clustering of the technical objects with use of neural networks"
(in Russian; CC BY). The weights are inferred from their table of scores, and three misprints (the
inverse prices of cameras 2 and 3, the quality of 16) are mended from their other tables.
"""

import numpy as np

from fastclust import QualityIndex, three_stage

FIRST, SECOND, THIRD = 0.637, 0.258, 0.105
GROUPS = {
    "quantities": {
        "weight": FIRST,
        "features": {"resolution": FIRST, "megapixels": SECOND, "night_range": THIRD},
    },
    "presence": {"weight": SECOND, "kind": "presence", "features": {"motion": 0.7, "card": 0.3}},
    "qualities": {
        "weight": THIRD,
        "features": {
            "connection": {"weight": FIRST, "grades": {"wired or wireless": 1, "wired": 0.72}},
            "mounting": {"weight": SECOND, "grades": {"outdoors or indoors": 1}},
            "colour": {"weight": THIRD, "grades": {"black": 0.72, "white": 0.31}},
        },
    },
}
BASES = {"resolution": 2688, "megapixels": 4, "night_range": 80, "price": 3350}  # of 1 to 12
NEWCOMERS = {  # cameras 13 to 17
    "resolution": [1280, 1920, 1920, 2688, 1920],
    "megapixels": [1, 2, 2.4, 3.2, 2],
    "night_range": [15, 60, 30, 60, 80],
    "motion": ["yes"] * 5,
    "card": ["yes", "yes", "yes", "no", "yes"],
    "connection": ["wired or wireless", "wired", "wired or wireless", "wired", "wired"],
    "mounting": ["outdoors or indoors"] * 5,
    "colour": ["white", "white", "white", "black", "white"],
    "price": [4350, 5990, 6990, 7190, 13490],
}
PUBLISHED = np.array(
    [  # quality, inverse price, promising, grade
        (0.321, 0.917, 0, 3),
        (0.588, 0.861, 1, 2),
        (0.619, 0.848, 1, 1),
        (0.736, 0.780, 1, 1),
        (0.476, 0.763, 0, 2),
        (0.459, 0.720, 0, 2),
        (0.446, 0.559, 0, 3),
        (0.676, 0.532, 0, 2),
        (0.882, 0.223, 0, 2),
        (0.461, 1.000, 0, 2),
        (0.736, 0.827, 1, 1),
        (0.494, 0.781, 0, 3),
        (0.602, 0.770, 0, 2),
        (0.758, 0.559, 1, 1),
        (0.768, 0.479, 0, 2),
        (0.851, 0.465, 1, 1),
        (0.775, 0.248, 0, 2),
    ]
)
SCORES, PROMISING, GRADES = PUBLISHED[:, :2], PUBLISHED[:, 2], PUBLISHED[:, 3]


def main() -> None:
    index = QualityIndex(GROUPS, price="price", bases=BASES).fit(NEWCOMERS)
    print("Cameras 13 to 17 on the bases of 1 to 12: quality, inverse price")
    print(index.transform(NEWCOMERS).round(3))

    result = three_stage(SCORES, promising=PROMISING, grades=GRADES)
    line = result.models["perceptron"]
    print(f"\nPerceptron: weights {line.coef_[0].round(3)}, bias {line.intercept_[0]:g}")
    print("\ncamera  quality  inverse price  promising  competitive  LVQ")
    for i in range(len(SCORES)):
        print(
            f"{i + 1:6}  {result.quality[i]:7.3f}  {result.inverse_price[i]:13.3f}  "
            f"{'yes' if result.perceptron[i] else 'no':>9}  {result.competitive[i]:11}  "
            f"{result.lvq[i]:3}{'  the stages disagree' if result.disagreement[i] else ''}"
        )


if __name__ == "__main__":
    main()
