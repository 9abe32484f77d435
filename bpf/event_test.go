package bpf

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func encode(r cRecord, target, program, args string, parents ...cParent) []byte {
	r.TargetLen, r.ProgramLen, r.ArgsLen, r.Parents = uint16(len(target)), uint16(len(program)), uint16(len(args)), uint32(len(parents))
	sample := slices.Concat(bytesOf(&r), []byte(target+program+args))
	for _, parent := range parents {
		sample = append(sample, bytesOf(&parent)...)
	}
	return sample
}

func execSample() []byte {
	return encode(cRecord{
		Time: 5, Key: cRepeatKey{Binding: 7, Stream: uint8(StreamExec)}, Violated: cMask{Word: Mask{2, 0, 0, 1 << 63}},
		Image: 9, Pid: 41, Uid: 1000, Comm: [2]uint64{'s' | 'h'<<8 | 'x'<<24},
		Flags: uint16(cFlagFLAG_REFUSED | cFlagFLAG_DESCRIBED | cFlagFLAG_APPLET),
	}, "/bin/busy\xffbox\x00sleep", "/bin/sh", "sleep\x00\x001\x00", cParent{Pid: 1, Comm: [2]uint64{'i'}})
}

func peerSample(stream Stream, family uint16, text string) []byte {
	target := cTarget{Peer: cEndpoint{Port: 443, Family: family, Address: [4]uint32{0x070200c0}}}
	return encode(cRecord{Key: cRepeatKey{Stream: uint8(stream)}}, string(bytesOf(&target)[:targetText])+text, "", "")
}

func wordSample(stream Stream, word cWord) []byte {
	return encode(cRecord{Key: cRepeatKey{Stream: uint8(stream)}}, string(bytesOf(&word)), "", "")
}

func linkSample(kind LinkKind, ends string) []byte {
	return encode(cRecord{Key: cRepeatKey{Stream: uint8(StreamLink), Detail: uint16(kind)}}, ends, "", "")
}

func TestDecode(t *testing.T) {
	event, err := decode(execSample())
	if err != nil {
		t.Fatal(err)
	}
	process := Process{
		Image: 9, PID: 41, UID: 1000, Comm: "sh", Described: true, Program: "/bin/sh",
		Args: []string{"sleep", "", "1"}, Parents: []Parent{{1, "i"}},
	}
	if event.Path != "/bin/busy\xffbox" || event.Applet != "sleep" || !event.Refused || event.Operation.Binding() != 7 ||
		!slices.Equal(slices.Collect(event.Violated.All()), []int{1, 255}) || !reflect.DeepEqual(event.Process, process) {
		t.Errorf("got %+v", event)
	}
	event, err = decode(peerSample(StreamNetwork, 4, "moc.elpmaxe"))
	if err != nil || event.Peer != netip.MustParseAddrPort("192.0.2.7:443") || event.Domain != "example.com" {
		t.Errorf("got %+v, %v", event, err)
	}
	if event, err = decode(peerSample(StreamProtocol, 6, string(rune(KindTLS))+"h2")); err != nil || event.Protocol != (Protocol{KindTLS, "h2"}) {
		t.Errorf("got %+v, %v", event, err)
	}
}

func TestDecodeRefusesDamage(t *testing.T) {
	whole := execSample()
	damaged := [][]byte{
		append(execSample(), 0), peerSample(StreamNetwork, 5, ""), peerSample(StreamProtocol, 4, ""), peerSample(StreamProtocol, 4, "x"),
		peerSample(Streams, 4, ""), encode(cRecord{Key: cRepeatKey{Stream: uint8(StreamDNS)}}, "short", "", ""),
		wordSample(StreamSyscall, cWord{Number: uint32(SyscallSlots)}), wordSample(StreamIngress, cWord{}), peerSample(StreamCapability, 4, ""),
		linkSample(LinkHard, "/a\x00"), linkSample(LinkRename+1, "/a\x00/b\x00"),
		encode(cRecord{Key: cRepeatKey{Stream: uint8(StreamExec), Detail: uint16(SourceElsewhere) + 1}}, "/a", "", ""),
	}
	for n := range whole {
		damaged = append(damaged, whole[:n])
	}
	for _, sample := range damaged {
		if event, err := decode(sample); err == nil {
			t.Errorf("%d bytes decoded to %+v", len(sample), event)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(execSample())
	f.Add(peerSample(StreamDNS, 6, "moc.a"))
	f.Add(wordSample(StreamIngress, cWord{Number: 6<<16 | 80, Peer: cEndpoint{Family: 4}}))
	f.Add(linkSample(LinkRename, "/a\x00/b\x00"))
	f.Fuzz(func(t *testing.T, sample []byte) {
		event, err := decode(sample)
		if err != nil {
			return
		}
		text := event.Path + event.OldPath + event.Applet + event.Domain + event.Protocol.ALPN + event.Process.Program + strings.Join(event.Process.Args, " ")
		if len(text)+len(event.Process.Parents) > len(sample) {
			t.Errorf("%d bytes decoded to more than that: %+v", len(sample), event)
		}
		if stream := event.Operation.Stream(); stream >= Streams || event.Peer.IsValid() != (stream >= StreamNetwork && stream <= StreamDNS || stream == StreamIngress) {
			t.Errorf("stream %d has peer %v", stream, event.Peer)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	for sample := execSample(); b.Loop(); {
		if _, err := decode(sample); err != nil {
			b.Fatal(err)
		}
	}
}
