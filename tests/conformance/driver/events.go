package main

import (
	"context"
	"time"

	"github.com/containerd/nri/pkg/adaptation"
	"github.com/containerd/nri/pkg/api"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Every event comes to us as an UpdateContainerRequest, which has all the fields that any of them needs.
type sender func(*api.UpdateContainerRequest) (proto.Message, time.Duration, error)

func eventSenders(r *adaptation.Adaptation) map[string]sender {
	return map[string]sender{
		"RunPodSandbox":       tell(r.RunPodSandbox),
		"StopPodSandbox":      tell(r.StopPodSandbox),
		"RemovePodSandbox":    tell(r.RemovePodSandbox),
		"CreateContainer":     ask(r.CreateContainer),
		"PostCreateContainer": tell(r.PostCreateContainer),
		"StartContainer":      tell(r.StartContainer),
		"PostStartContainer":  tell(r.PostStartContainer),
		"UpdateContainer":     ask(r.UpdateContainer),
		"PostUpdateContainer": tell(r.PostUpdateContainer),
		"StopContainer":       ask(r.StopContainer),
		"RemoveContainer":     tell(r.RemoveContainer),
	}
}

// ask fills in the request by field name, because the request types differ between NRI's releases.
func ask[Request, Response proto.Message](method func(context.Context, Request) (Response, error)) sender {
	return func(event *api.UpdateContainerRequest) (proto.Message, time.Duration, error) {
		var none Request
		request := none.ProtoReflect().New()
		event.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			request.Set(request.Descriptor().Fields().ByName(field.Name()), value)
			return true
		})
		began := time.Now()
		response, err := method(context.Background(), request.Interface().(Request))
		return response, time.Since(began), err
	}
}

func tell[Request proto.Message](method func(context.Context, Request) error) sender {
	return ask(func(ctx context.Context, request Request) (*api.Empty, error) {
		return &api.Empty{}, method(ctx, request)
	})
}
