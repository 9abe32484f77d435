package bpf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
	"time"
	"unsafe"
)

// Stream is a kind of event.
type Stream uint8

// The streams. An event of StreamArgs describes the process that an exec started.
const (
	StreamOpen     = Stream(cStreamSTREAM_OPEN)
	StreamExec     = Stream(cStreamSTREAM_EXEC)
	StreamNetwork  = Stream(cStreamSTREAM_NETWORK)
	StreamProtocol = Stream(cStreamSTREAM_PROTOCOL)
	StreamDNS      = Stream(cStreamSTREAM_DNS)
	StreamArgs     = Stream(cStreamSTREAM_ARGS)
	// Streams is how many there are.
	Streams = Stream(cStreamSTREAM_COUNT)
)

// Event is an operation that violated a policy.
type Event struct {
	Operation Operation
	// Boot is when it happened, on CLOCK_BOOTTIME.
	Boot     time.Duration
	Violated Mask
	Refused  bool
	// Counted is set if further equal operations come as repeats, not as events.
	Counted bool

	// Path is the file of an open or an exec: empty if it could not be built, and with no leading
	// slash for a file that is in no folder.
	Path string
	// Applet is the name that a multi-call binary was invoked by, if a rule names it.
	Applet string
	// Script is set if Path is that of a script as it was given. The kernel has not judged it.
	Script bool
	// Peer is the destination of a flow or a question.
	Peer netip.AddrPort
	// Domain is the name in a question, or one that Peer's address has. A dot or a NUL within one of
	// its labels reads "?".
	Domain   string
	Protocol Protocol

	Process Process
	// ArgsFollow is set if an event of StreamArgs will describe the process, should the exec go through.
	ArgsFollow bool
}

// Process is who made an operation. It is zero for a packet that the kernel sent on its own time.
type Process struct {
	// Image is the same for all events of one program in one process.
	Image    uint64
	PID, UID uint32
	Comm     string

	// Described is set if the fields below are. Otherwise another event of the Image has them.
	Described bool
	Program   string
	Args      []string
	// ArgsCut is set if there were more arguments than Args.
	ArgsCut bool
	Parents []Parent
}

// Parent is one process in a chain of parents.
type Parent struct {
	PID  uint32
	Comm string
}

func (r *cRecord) has(flag cFlag) bool { return cFlag(r.Flags)&flag != 0 }

func decode(sample []byte) (Event, error) {
	var r cRecord
	var parent cParent
	header, parentSize := len(bytesOf(&r)), len(bytesOf(&parent))
	if copy(bytesOf(&r), sample) < header {
		return Event{}, fmt.Errorf("record of %d bytes is shorter than its header", len(sample))
	}
	want := header + int(r.TargetLen) + int(r.ProgramLen) + int(r.ArgsLen) + int(r.Parents)*parentSize
	if len(sample) != want {
		return Event{}, fmt.Errorf("record has %d bytes where its header gives %d", len(sample), want)
	}
	if Stream(r.Key.Stream) >= Streams {
		return Event{}, fmt.Errorf("record is of unknown stream %d", r.Key.Stream)
	}

	rest := bytes.NewBuffer(sample[header:])
	event := Event{
		Operation:  Operation{r.Key},
		Boot:       time.Duration(r.Time),
		Violated:   r.Violated.Word,
		Refused:    r.has(cFlagFLAG_REFUSED),
		Counted:    r.has(cFlagFLAG_COUNTED),
		Path:       string(rest.Next(int(r.TargetLen))),
		Script:     r.has(cFlagFLAG_SCRIPT),
		ArgsFollow: r.has(cFlagFLAG_ARGS_FOLLOW),
		Process: Process{
			Image: r.Image, PID: r.Pid, UID: r.Uid, Comm: comm(r.Comm),
			Described: r.has(cFlagFLAG_DESCRIBED),
			Program:   string(rest.Next(int(r.ProgramLen))),
			ArgsCut:   r.has(cFlagFLAG_ARGS_CUT),
		},
	}
	if args := rest.Next(int(r.ArgsLen)); len(args) > 0 {
		event.Process.Args = strings.Split(strings.TrimSuffix(string(args), "\x00"), "\x00")
	}
	for range r.Parents {
		copy(bytesOf(&parent), rest.Next(parentSize))
		event.Process.Parents = append(event.Process.Parents, Parent{parent.Pid, comm(parent.Comm)})
	}

	switch stream := event.Operation.Stream(); {
	case stream == StreamNetwork, stream == StreamProtocol, stream == StreamDNS:
		return withPeer(event)
	case r.has(cFlagFLAG_APPLET):
		event.Path, event.Applet, _ = strings.Cut(event.Path, "\x00")
	case r.has(cFlagFLAG_NAMELESS):
		event.Path = strings.TrimLeft(event.Path, "/")
	}
	return event, nil
}

// targetText is where a target's name begins.
const targetText = int(unsafe.Offsetof(cTarget{}.Name) + unsafe.Offsetof(cTarget{}.Name.Key) + unsafe.Offsetof(cNameKey{}.Text))

// withPeer reads the target that has been taken for a path.
func withPeer(event Event) (Event, error) {
	var target cTarget
	if copy(bytesOf(&target), event.Path) < targetText {
		return Event{}, fmt.Errorf("target of %d bytes is too short for a peer", len(event.Path))
	}
	text := event.Path[targetText:]
	event.Path = ""

	var raw [16]byte
	for i, word := range target.Peer.Address {
		binary.NativeEndian.PutUint32(raw[4*i:], word)
	}
	switch target.Peer.Family {
	case 4:
		event.Peer = netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[:4])), target.Peer.Port)
	case 6:
		event.Peer = netip.AddrPortFrom(netip.AddrFrom16(raw), target.Peer.Port)
	default:
		return Event{}, fmt.Errorf("record is of unknown address family %d", target.Peer.Family)
	}

	switch {
	case event.Operation.Stream() != StreamProtocol:
		event.Domain = backwards(text)
	case text == "" || Kind(text[0]) < KindUnclassified || Kind(text[0]) > KindHTTP2:
		return Event{}, fmt.Errorf("record is of unknown protocol %q", text)
	default:
		event.Protocol = Protocol{Kind(text[0]), text[1:]}
	}
	return event, nil
}

func comm(pair [2]uint64) string {
	var raw [16]byte
	binary.NativeEndian.PutUint64(raw[:8], pair[0])
	binary.NativeEndian.PutUint64(raw[8:], pair[1])
	name, _, _ := bytes.Cut(raw[:], []byte{0})
	return string(name)
}
