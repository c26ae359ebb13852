// A plugin that hears of every pod and container and does nothing: the floor in the speed benchmark.
package main

import (
	"context"
	"log"
	"os"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
)

type (
	pod       = *api.PodSandbox
	container = *api.Container
	updates   = []*api.ContainerUpdate
	idle      struct{}
)

func (idle) RunPodSandbox(context.Context, pod) error              { return nil }
func (idle) StopPodSandbox(context.Context, pod) error             { return nil }
func (idle) RemovePodSandbox(context.Context, pod) error           { return nil }
func (idle) StartContainer(context.Context, pod, container) error  { return nil }
func (idle) RemoveContainer(context.Context, pod, container) error { return nil }

func (idle) CreateContainer(context.Context, pod, container) (*api.ContainerAdjustment, updates, error) {
	return nil, nil, nil
}

func (idle) StopContainer(context.Context, pod, container) (updates, error) { return nil, nil }

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: idle NRI-SOCKET")
	}
	plugin, err := stub.New(idle{}, stub.WithPluginName("idle"), stub.WithPluginIdx("90"), stub.WithSocketPath(os.Args[1]))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(plugin.Run(context.Background()))
}
