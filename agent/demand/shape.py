"""How a container's exclusive CPUs must lie on cores and zones."""

from msgspec import Struct

from agent.rules.model import ContainerRules


class Shape(Struct, frozen=True):
    whole_cores: bool = False
    own: str | None = None
    """The level whose zones it has to itself."""
    one_thread_per_core: bool = False
    distribute: str | None = None
    """The level over whose zones it has equal shares."""

    @property
    def parks_cpus(self) -> bool:
        """Whether it holds idle CPUs around its exclusive ones."""
        return self.whole_cores or bool(self.own)

    @property
    def spreads_cpus(self) -> bool:
        """Whether its CPUs must lie apart, so that a neighbouring CPU is not the best one to add."""
        return self.one_thread_per_core or bool(self.distribute)

    @property
    def guides_the_pick(self) -> bool:
        """Whether taking the most compact free cores of a zone is not enough."""
        return self.spreads_cpus or bool(self.own)

    def share_unit(self, threads: int) -> int:
        """Return the step in which its share of a zone grows, on cores with so many threads."""
        return threads if self.whole_cores and not self.one_thread_per_core else 1

    def most_cpus_held(self, exclusive: int, threads: int) -> int:
        """Return how many CPUs so many exclusive ones can take up, on cores with so many threads."""
        return -(-exclusive // threads) * threads if self.whole_cores else exclusive * threads


ANY_SHAPE = Shape()


def shape_of(rules: ContainerRules) -> Shape:
    if not (rules.whole_cores or rules.own or rules.threads_per_core or rules.distribute):
        return ANY_SHAPE
    return Shape(rules.whole_cores, rules.own, bool(rules.threads_per_core), rules.distribute)
