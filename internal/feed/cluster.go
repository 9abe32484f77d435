package feed

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
)

// Cluster is the API server, as all the policies of one process share it.
type Cluster struct {
	domain          string
	core, discovery rest.Interface

	mu       sync.Mutex
	services map[string]*service // by namespace/name
}

// NewCluster makes no request. The domain is the one that ends the names of Services.
func NewCluster(config *rest.Config, domain string) (*Cluster, error) {
	c := &Cluster{domain: strings.ToLower(strings.Trim(domain, ".")), services: map[string]*service{}}
	if len(validation.IsDNS1123Subdomain(c.domain)) > 0 {
		return nil, fmt.Errorf(`%q is not a cluster domain, such as "cluster.local"`, domain)
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), discoveryv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	client := func(prefix string, version schema.GroupVersion) (rest.Interface, error) {
		config := rest.CopyConfig(config)
		config.APIPath, config.GroupVersion, config.NegotiatedSerializer = prefix, &version, serializer.NewCodecFactory(scheme).WithoutConversion()
		config.QPS, config.Burst = 20, 64
		return rest.RESTClientFor(config)
	}
	var coreErr, discoveryErr error
	c.core, coreErr = client("/api", corev1.SchemeGroupVersion)
	c.discovery, discoveryErr = client("/apis", discoveryv1.SchemeGroupVersion)
	if err := errors.Join(coreErr, discoveryErr); err != nil {
		return nil, fmt.Errorf("set up the API client: %w", err)
	}
	return c, nil
}

// pathOf lets no argument reach a list, a subresource or another part of the API server.
func pathOf(apiVersion, resource, namespace, name string) (string, error) {
	isLabel := func(s string) bool { return len(validation.IsDNS1123Label(s)) == 0 }
	version, err := schema.ParseGroupVersion(apiVersion)
	switch {
	case err != nil || !isLabel(version.Version) || version.Group != "" && len(validation.IsDNS1123Subdomain(version.Group)) > 0:
		return "", fmt.Errorf(`%q is not an apiVersion, such as "v1" or "apps/v1"`, apiVersion)
	case !isLabel(resource) || resource == "watch" || resource == "proxy":
		return "", fmt.Errorf(`%q is not a resource; write its plural in lower case, such as "configmaps"`, resource)
	case namespace != "" && !isLabel(namespace):
		return "", fmt.Errorf(`%q is not a namespace; write "" for an object that has none`, namespace)
	case name == "" || len(rest.IsValidPathSegmentName(name)) > 0:
		return "", fmt.Errorf("%q is not the name of an object", name)
	}
	prefix := "/apis"
	if version.Group == "" {
		prefix = "/api"
	}
	if namespace != "" {
		resource = path.Join("namespaces", namespace, resource)
	}
	return path.Join(prefix, version.String(), resource, name), nil
}

func (c *Cluster) get(ctx context.Context, path string) ([]byte, error) {
	body, err := c.core.Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx)
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("the agent may not read %s; list it in the chart's agent.fetch.resources", path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, steady(err))
	}
	defer body.Close()
	return readAll(body)
}
