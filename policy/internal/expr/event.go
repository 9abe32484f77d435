package expr

import (
	"maps"
	"math"

	schema "k8s.io/apiserver/pkg/cel"
)

type fields = map[string]*schema.DeclType

func object(name string, of fields) *schema.DeclType {
	declared := map[string]*schema.DeclField{}
	for field, kind := range of {
		declared[field] = schema.NewDeclField(field, kind, false, nil, nil)
	}
	// A type with the variable's name would be taken for it.
	return schema.NewObjectType("sightline."+name, declared)
}

// eventWith returns the type of an event that has some fields besides those that all have.
func eventWith(own fields) *schema.DeclType {
	text := schema.StringType
	all := fields{
		"kind": text, "time": schema.TimestampType, "comm": text, "pid": schema.IntType,
		"pod": object("Pod", fields{
			"namespace": text, "name": text, "uid": text, "container": text, "containerID": text, "ownerKind": text, "ownerName": text,
			"nodeName": text, "serviceAccount": text, "labels": schema.NewMapType(text, text, math.MaxInt64),
		}),
	}
	maps.Copy(all, own)
	return object("Event", all)
}

func netType() *schema.DeclType {
	return object("Net", fields{"destIP": schema.StringType, "destPort": schema.IntType, "domain": schema.StringType})
}

func filterEvent() *schema.DeclType {
	text, flag := schema.StringType, schema.BoolType
	return eventWith(fields{
		"count": schema.IntType, "kernelDenied": flag, "wouldDeny": flag,
		"open":     object("Open", fields{"path": text}),
		"exec":     object("Exec", fields{"filename": text, "argv": schema.NewListType(text, math.MaxInt64)}),
		"net":      netType(),
		"dns":      object("DNS", fields{"qname": text}),
		"protocol": object("Protocol", fields{"protocol": text, "alpn": text}),
	})
}

// ruleEvent has the part of one kind only, so that a rule which reads another does not compile.
func ruleEvent(kind string) *schema.DeclType {
	text, number := schema.StringType, schema.IntType
	texts := schema.NewListType(text, math.MaxInt64)
	parts := fields{
		"open":       object("Open", fields{"path": text, "flags": texts}),
		"exec":       object("Exec", fields{"filename": text, "argv": texts, "invoked": text, "argvKnown": schema.BoolType, "origin": text}),
		"net":        netType(),
		"ingress":    object("Ingress", fields{"protocol": text, "port": number, "peerIP": text}),
		"dns":        object("DNS", fields{"qname": text}),
		"syscall":    object("Syscall", fields{"name": text, "command": number}),
		"capability": object("Capability", fields{"name": text}),
		"link":       object("Link", fields{"kind": text, "source": text, "path": text}),
	}
	return eventWith(fields{"uid": number, "program": text, "parents": texts, kind: parts[kind]})
}
