from riskbound._kernels._forest_walk import WalkLayout

class TooManyCategoriesError(Exception): ...

class SliceLayout:
    def __init__(
        self, walk_layout: WalkLayout, most_paged_leaves: int, crowns_above: int, mask_ns: float
    ) -> None: ...
    @property
    def capsule(self) -> object: ...
