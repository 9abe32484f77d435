package apiserver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

// maxOperations is the most that etcd takes in one transaction.
const maxOperations = 128

// RestorePods puts pods straight into the etcd of a server on loopback, as restoring a backup would, which
// spares two requests for each. Nothing validates them, so copy one that the server has accepted.
func (s *Server) RestorePods(ctx context.Context, pods []*corev1.Pod) error {
	flags, err := os.ReadFile(s.path("kube-apiserver.flags"))
	if err != nil {
		return err
	}
	_, etcd, _ := strings.Cut(string(flags), "--etcd-servers=")
	etcd, _, _ = strings.Cut(etcd, "\n")

	type put struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}
	encoder := protobuf.NewSerializer(nil, nil)
	for batch := range slices.Chunk(pods, maxOperations) {
		var operations []map[string]put
		for _, pod := range batch {
			stored := *pod
			stored.APIVersion, stored.Kind, stored.ResourceVersion = "v1", "Pod", ""
			value, err := runtime.Encode(encoder, &stored)
			if err != nil {
				return fmt.Errorf("encode pod %s: %w", pod.Name, err)
			}
			operations = append(operations, map[string]put{"requestPut": {[]byte(path.Join("/registry/pods", pod.Namespace, pod.Name)), value}})
		}
		transaction, err := json.Marshal(map[string][]map[string]put{"success": operations})
		if err == nil {
			err = post(ctx, etcd+"/v3/kv/txn", transaction)
		}
		if err != nil {
			return fmt.Errorf("restore pods: %w", err)
		}
	}
	return nil
}

func post(ctx context.Context, url string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return errors.Join(fmt.Errorf("%s: %s", response.Status, answer), err)
	}
	return err
}
