"""An episode in which about half of the pods lend their exclusive CPUs."""

from tests.simulation.episode import Episode


class LendingEpisode(Episode):
    FLAG = " --lending"

    def _draw_pod(self):
        pod = super()._draw_pod()
        if self.random.random() < 0.5:
            pod.annotations["nearfar/lend"] = "true"
            self.node.lenders.add(pod.uid)
        return pod
