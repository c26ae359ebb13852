// The driver is the runtime side of NRI, as containerd links it, steered over standard input and output.
//
// It keeps no pods or containers. Each line in is a command and gets one result; notes come in between.
// See ../runtime.py for the other end.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/containerd/nri/pkg/adaptation"
	"github.com/containerd/nri/pkg/api"
	nrilog "github.com/containerd/nri/pkg/log"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
)

type command struct {
	Method  string `json:"method"`
	Payload []byte `json:"payload"`
}

type result struct {
	Payload []byte  `json:"payload"`
	Error   string  `json:"error"`
	Seconds float64 `json:"seconds"` // spent inside the NRI library
}

type note struct {
	Note string `json:"note"`
	Text string `json:"text"`
}

var output sync.Mutex

func emit(line any) {
	output.Lock()
	defer output.Unlock()
	check(json.NewEncoder(os.Stdout).Encode(line))
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "driver:", err)
		os.Exit(1)
	}
}

func finish(reply proto.Message, took time.Duration, err error) {
	if err != nil {
		emit(result{Error: err.Error(), Seconds: took.Seconds()})
		return
	}
	payload, err := proto.Marshal(reply)
	check(err)
	emit(result{Payload: payload, Seconds: took.Seconds()})
}

// The library tells of plugins that come and go only in its log.
type noteLogger struct{}

func (noteLogger) Debugf(context.Context, string, ...any) {}
func (noteLogger) Infof(_ context.Context, format string, args ...any) {
	emit(note{"info", fmt.Sprintf(format, args...)})
}
func (noteLogger) Warnf(_ context.Context, format string, args ...any) {
	emit(note{"warning", fmt.Sprintf(format, args...)})
}
func (noteLogger) Errorf(_ context.Context, format string, args ...any) {
	emit(note{"error", fmt.Sprintf(format, args...)})
}

var snapshots = make(chan []byte)

// synchronize asks for the node's state, which comes as a Synchronize command.
func synchronize(ctx context.Context, plugin adaptation.SyncCB) error {
	emit(note{Note: "synchronize"})
	var node api.SynchronizeRequest
	check(proto.Unmarshal(<-snapshots, &node))
	began := time.Now()
	updates, err := plugin(ctx, node.Pods, node.Containers)
	finish(&api.SynchronizeResponse{Update: updates}, time.Since(began), err)
	return err
}

func unsolicited(context.Context, []*api.ContainerUpdate) ([]*api.ContainerUpdate, error) {
	emit(note{"error", "the plugin called UpdateContainers"})
	return nil, nil
}

func main() {
	socket := flag.String("socket", "", "where to listen")
	plugins := flag.String("plugins", "", "the directory of plugins to launch, with their configuration in conf.d")
	timeout := flag.Duration("timeout", 2*time.Second, "for registration, and for each request")
	flag.Parse()
	if *socket == "" || *plugins == "" {
		check(fmt.Errorf("-socket and -plugins are required"))
	}

	nrilog.Set(noteLogger{})
	adaptation.SetPluginRequestTimeout(*timeout)
	adaptation.SetPluginRegistrationTimeout(max(*timeout, 5*time.Second))
	runtime, err := adaptation.New("driver", "1.0", synchronize, unsolicited,
		adaptation.WithSocketPath(*socket),
		adaptation.WithPluginPath(*plugins),
		adaptation.WithPluginConfigPath(*plugins+"/conf.d"))
	check(err)
	go func() {
		check(runtime.Start())
		emit(note{Note: "listening"})
	}()
	defer runtime.Stop()

	senders := eventSenders(runtime)
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var next command
		check(input.Decode(&next))
		switch send := senders[next.Method]; {
		case send != nil:
			var event api.UpdateContainerRequest
			check(proto.Unmarshal(next.Payload, &event))
			finish(send(&event))
		case next.Method == "Synchronize":
			snapshots <- next.Payload
		case next.Method == "DescribeAPI":
			finish(protodesc.ToFileDescriptorProto((&api.Container{}).ProtoReflect().Descriptor().ParentFile()), 0, nil)
		default:
			check(fmt.Errorf("unknown method %q", next.Method))
		}
	}
}
