"""A Redfish service on loopback, and made-up resources in the shapes of DMTF's mockups."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ROOT = "/redfish/v1"
USER, PASSWORD = "reader", "open-sesame"


class Controller(ThreadingHTTPServer):
    def __init__(self, documents, auth=None, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        # A value is JSON, raw bytes, a place to redirect to, or an event to wait for.
        self.documents, self.auth = documents, auth
        self.requests, self.sessions = [], set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # Clients hang up on purpose.


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        basic = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        allowed = {
            None: True,
            "basic": self.headers["Authorization"] == basic,
            "session": self.headers["X-Auth-Token"] in self.server.sessions,
        }
        document = self.server.documents.get(self.path.rstrip("/"))
        if not allowed[self.server.auth]:
            self.answer(401)
        elif isinstance(document, threading.Event):
            document.wait(30)
        elif isinstance(document, str):
            self.answer(308, headers={"Location": document})
        elif document is None:
            self.answer(404)
        else:
            self.answer(200, document if isinstance(document, bytes) else json.dumps(document).encode())

    def do_POST(self):
        login = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (self.path, login) != (
            f"{ROOT}/SessionService/Sessions",
            {"UserName": USER, "Password": PASSWORD},
        ):
            return self.answer(401)
        self.server.sessions.add(token := f"t{len(self.server.requests)}")
        return self.answer(201, headers={"X-Auth-Token": token, "Location": f"{self.path}/{token}"})

    def do_DELETE(self):
        self.server.sessions.remove(self.path.rpartition("/")[2])
        self.answer(200)

    def answer(self, status, body=b"", headers=None):
        self.server.requests.append((self.command, self.path))
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Linked(dict):
    """A resource of its own, which its parent links to."""


class Members(dict):
    """A collection, by id."""


def flatten(resource, path=ROOT):
    documents, own = {}, {}
    if isinstance(resource, Members):
        own["Members"] = [{"@odata.id": f"{path}/{key}"} for key in resource]
        for key, member in resource.items():
            documents |= flatten({"Id": key, **member}, f"{path}/{key}")
    else:
        for key, value in resource.items():
            own[key] = value
            if isinstance(value, Linked | Members):
                own[key] = {"@odata.id": f"{path}/{key}"}
                documents |= flatten(value, f"{path}/{key}")
    return {path: own, **documents}


def health(value, **more):
    return {"Status": {"State": "Enabled", "Health": value}, **more}


ABSENT = {"Status": {"State": "Absent", "Health": "Critical"}}


def old_model():
    fans = [
        health("OK", Name="Fan 1", Reading=2100, ReadingUnits="RPM"),
        health("Critical", Name="Fan 2", Reading=0, ReadingUnits="Percent"),
        {"Name": "Fan 3", **ABSENT},
    ]
    temperatures = [
        health("OK", Name="System Board Inlet Temp", ReadingCelsius=22),
        health("OK", Name="Coolant Inlet Temp", ReadingCelsius=45),
    ]
    supplies = [health("Warning", Name="PSU", LastPowerOutputWatts=325), health(None, Name="PSU")]
    return {"Thermal": Linked(Fans=fans, Temperatures=temperatures), "Power": Linked(PowerSupplies=supplies)}


def tray():
    thermal = Linked(
        Fans=Members(F1=health("OK", SpeedPercent={"Reading": 45, "SpeedRPM": 2200}), F2=ABSENT),
        ThermalMetrics=Linked(TemperatureSummaryCelsius={"Intake": {"Reading": 24.8}}),
        LeakDetection=Linked(
            LeakDetectors=Members(
                Plate=health("OK", DetectorState="OK"), Broken=health("Critical", DetectorState="Unavailable")
            )
        ),
    )
    power = Linked(
        PowerSupplies=Members(P1=health("OK", Metrics=Linked(OutputPowerWatts={"Reading": 937.4})))
    )
    status = {"Health": "OK", "HealthRollup": "Critical"}
    chassis = {"Status": status, "ThermalSubsystem": thermal, "PowerSubsystem": power, **old_model()}
    firmware = Linked(FirmwareInventory=Members(BMC={"Version": "1.0"}))
    return flatten({"Chassis": Members(Tray=chassis), "UpdateService": firmware})


def rack():
    loop = {"FlowLitersPerMinute": {"Reading": 41}, "SupplyTemperatureCelsius": {"Reading": 28}}
    unit = {
        "PrimaryCoolantConnectors": Members(A=health("OK", FlowLitersPerMinute={"Reading": "Out of range"})),
        "SecondaryCoolantConnectors": Members(A=health("OK", **loop)),
        "LeakDetection": Linked(LeakDetectors=Members(Floor={"DetectorState": "Warning"})),
    }
    shelf = health("Critical", Metrics=Linked(PowerWatts={"Reading": 28_000}))
    pdus = Members(
        Main={"Branches": Members(B={"BreakerState": "Tripped"}, CB7={"BreakerState": None})},
        Link={"Branches": Members({"1": {"BreakerState": "Off"}})},
    )
    return flatten(
        {
            "ThermalEquipment": Linked(CDUs=Members({"1": unit})),
            "PowerEquipment": Linked(PowerShelves=Members({"1": shelf}), RackPDUs=pdus),
        }
    )
